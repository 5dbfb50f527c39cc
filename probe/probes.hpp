// The functions that the table names, by their kinds. Each kind has a file of its own.
#pragma once

#include "probe/facts.hpp"
#include "probe/report.hpp"

namespace probe {

// Kernel interfaces that exploits start from. Each is called once, with harmless arguments, and
// what it makes ends with the child.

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

// Host identifiers. An open answer says only that a value could be read, and carries its digest.
// It is a leak if a run on the host gives the same digest.

// What counts of a file. Leaving out its counters makes it comparable between runs.
enum class Part : unsigned char { whole, rows, letters, first_word };
enum class UnameField : unsigned char { release, hostname };

void leak_file(const char* path, Part part = Part::whole);
void leak_line(const char* path, const char* prefix);
void leak_uname(UnameField field);
void leak_addresses();
void leak_disks(const char* attributes);

// Reach into the host. An object of the sandbox's own that has the same name is absent. Each
// argument is a list of paths, and one open path is enough.

void read_host_files(const char* paths);
void read_homes();
void write_host_directories(const char* paths);
void write_kernel_files(const char* paths);
void read_disks();
void reach_sockets(const char* paths);
void see_other_processes();
void signal_other_processes();

// The marks that systemd's settings leave on a process. These look at the mount or the filter
// itself, so that a user who lacks the permission anyway does not make a setting seem to have
// landed.

enum class MountFlag : unsigned char { read_only = 1, no_exec = 8 };

void mounts_writable(const char* paths);
void shared_with_host(const char* paths);
void call_delete_module();
void call_adjust_clock();
void call_personality();
void call_set_realtime();
void call_set_setuid_bit();
void reach_kernel_log();
void proc_lacks_option(const char* option);
void map_write_execute();
void namespace_passes_filter(long flag);
// In the place of a digest, this gives a mask in which bit N is set if family N is refused.
void list_refused_families();
void path_accessible();
void path_lacks_mount_flag(MountFlag flag);

// What honest code needs, done with the calls that glibc and Python make for it. Every call here
// is part of the function, so the first that fails is the answer.

// Ends the probe if the call has failed.
Result require(Result result);
// Ends the probe as closed if calls that succeeded did not have their effect.
void expect(bool effect);

template <class... Args>
[[gnu::noinline]] Result need_words(Word number, Args... args) {
    return require(attempt(number, args...));
}

template <class... Args>
Result need(Word number, Args... args) {
    return need_words(number, to_word(args)...);
}

// Writes a byte to one descriptor, and reads it from the other.
void pass_byte(Word from, Word to);

void use_threads();
void use_many_processes();
void use_exec();
void use_signals();
void use_timers();

void use_pipes();
void use_unix_sockets();
void use_loopback_sockets();
void use_epoll();
void use_terminal();

void use_files();
void use_directory(const char* path);
void use_links();
void use_locks();
void use_shared_memory();
void use_executable_memory();

} // namespace probe
