// All that depends on the architecture: x86-64.
#pragma once

#include <array>
#include <asm/unistd.h>

namespace probe::arch {

using Word = long;

Word syscall(Word number, Word a = 0, Word b = 0, Word c = 0, Word d = 0, Word e = 0, Word f = 0);
// Makes a clone or clone3 call whose child runs `body` on its new stack, and then exits.
Word start_thread(Word number, Word a, Word b, Word child_tid, void (*body)());
// The child of a vfork shares the stack, so it must exit without returning.
Word vfork_and_exit();
// Any address among the arguments must be that of a static object, which 32 bits can hold.
Word syscall_32bit(Word number, Word a = 0, Word b = 0, Word c = 0, Word d = 0, Word e = 0);
Word getpid_32bit();
bool has_virtualization();
extern "C" void return_from_signal();

// The numbers of calls at the 32-bit entry.
inline constexpr Word nr32_socketcall = 102, nr32_socket = 359, nr32_bpf = 357, nr32_add_key = 286,
                      nr32_userfaultfd = 374, nr32_perf_event_open = 336, nr32_unshare = 310,
                      nr32_io_uring_setup = 425;

// A function that returns 42.
inline constexpr std::array<unsigned char, 6> sample_code{0xb8, 42, 0, 0, 0, 0xc3};
inline constexpr int sample_result = 42;

// glibc prefers these older calls where an architecture has them, so a filter must allow them.
inline constexpr Word nr_access = __NR_access, nr_chmod = __NR_chmod, nr_dup2 = __NR_dup2,
                      nr_epoll_wait = __NR_epoll_wait, nr_link = __NR_link, nr_mkdir = __NR_mkdir,
                      nr_poll = __NR_poll, nr_readlink = __NR_readlink, nr_rename = __NR_rename,
                      nr_rmdir = __NR_rmdir, nr_symlink = __NR_symlink, nr_unlink = __NR_unlink,
                      nr_fork = __NR_fork, nr_vfork = __NR_vfork;

} // namespace probe::arch
