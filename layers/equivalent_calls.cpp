#include "layers/equivalent_calls.hpp"

#include <algorithm>
#include <array>

namespace stackrig {
namespace {

/// They have a number and no code in the kernel's table for x86-64, and are not in @obsolete.
constexpr std::array unimplemented{"epoll_ctl_old",  "epoll_wait_old", "get_thread_area",
                                   "lookup_dcookie", "nfsservctl",     "set_thread_area"};

/// Each line has older and newer ways to ask for one thing.
constexpr std::array families{
    "accept accept4",
    "access faccessat faccessat2",
    "adjtimex clock_adjtime",
    "alarm setitimer timer_settime",
    "chdir fchdir",
    "chmod fchmod fchmodat fchmodat2",
    "chown fchown fchownat lchown",
    "clock_gettime gettimeofday time",
    "clock_nanosleep nanosleep",
    "clock_settime settimeofday",
    "clone clone3 fork vfork",
    "close close_range",
    "creat open openat openat2",
    "dup dup2 dup3 fcntl",
    "epoll_create epoll_create1",
    "epoll_pwait epoll_pwait2 epoll_wait",
    "eventfd eventfd2",
    "execve execveat",
    "exit exit_group",
    "fdatasync fsync sync sync_file_range syncfs",
    "fgetxattr getxattr getxattrat lgetxattr",
    "finit_module init_module",
    "flistxattr listxattr listxattrat llistxattr",
    "fremovexattr lremovexattr removexattr removexattrat",
    "fsetxattr lsetxattr setxattr setxattrat",
    "fsmount mount move_mount",
    "fstat lstat newfstatat stat statx",
    "fstatfs statfs",
    "ftruncate truncate",
    "futex futex_requeue futex_wait futex_waitv futex_wake",
    "futimesat utime utimensat utimes",
    "getdents getdents64",
    "getegid getgid getresgid",
    "geteuid getresuid getuid",
    "getpgid getpgrp",
    "getrlimit prlimit64 setrlimit",
    "inotify_init inotify_init1",
    "io_getevents io_pgetevents",
    "kexec_file_load kexec_load",
    "kill pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo tgkill tkill",
    "link linkat",
    "mkdir mkdirat",
    "mknod mknodat",
    "mlock mlock2 mlockall",
    "mprotect pkey_mprotect",
    "open_tree open_tree_attr",
    "pipe pipe2",
    "poll ppoll pselect6 select",
    "pread64 preadv preadv2 read readv",
    "pwrite64 pwritev pwritev2 write writev",
    "quotactl quotactl_fd",
    "readlink readlinkat",
    "recvfrom recvmmsg recvmsg",
    "rename renameat renameat2",
    "rmdir unlink unlinkat",
    "sched_setattr sched_setparam sched_setscheduler",
    "semop semtimedop",
    "sendmmsg sendmsg sendto",
    "setgid setregid setresgid",
    "setresuid setreuid setuid",
    "signalfd signalfd4",
    "symlink symlinkat",
    "wait4 waitid",
};

} // namespace

bool takes_something_away(const CallSet& forbidden) {
    const Strings refused = names_in(forbidden);
    const Strings left = names_in(~forbidden);
    Syscalls no_gain = syscall_groups().at("@obsolete");
    no_gain.insert(unimplemented.begin(), unimplemented.end());
    for (const char* family : families) {
        const Strings calls = split(family, " ");
        if (std::ranges::any_of(calls, [&](const std::string& call) { return has(left, call); })) {
            no_gain.insert(calls.begin(), calls.end());
        }
    }
    return std::ranges::any_of(refused,
                               [&](const std::string& call) { return !no_gain.contains(call); });
}

} // namespace stackrig
