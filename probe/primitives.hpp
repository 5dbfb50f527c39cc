// Kernel interfaces that exploits start from. Each is called once, with harmless arguments, and
// what it makes ends with the child.
#pragma once

#include "probe/facts.hpp"

namespace probe {

inline constexpr int user_mode_only = 1;

void create_bpf_map();
void set_up_io_uring();
void create_userfaultfd(int flags);
void new_namespace(Word flag);
void add_thread_key();
void open_perf_event();
void trace_me();
void mount_tmpfs(Word other_namespaces);
void open_file_system();
void fork_with_clone3();
void open_kvm();
void open_device(const char* path, Driver driver);
void open_release_agent();
void open_for_writing(const char* path);
void open_socket(Family family, int type, int protocol, Driver driver);
void enter_32bit();

} // namespace probe
