// Prints the syscalls that the filters on this process refuse, without letting any of them run.
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main() {
    // A call with this mark goes to a tracer, and with none it fails with ENOSYS. Any refusal by
    // another filter takes precedence over that.
    constexpr unsigned mark = 0x5ca1ab1e;
    std::array<sock_filter, 4> net{
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[5])),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, mark, 0, 1),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog program{net.size(), net.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
        return 1;
    }
    for (long call = 0; call <= SYS_futex_waitv; ++call) {
        // The kernel lets the probes' calls in this gap past every filter.
        if (call > SYS_rseq && call < SYS_pidfd_send_signal) {
            continue;
        }
        unsigned refused = 0;
        // Socket families, personalities and clone flags from both sides of Docker's rules.
        for (const long argument : {0L, 2L, 8L, 38L, 39L, 40L, 0x100L, 0x20000L, 0x10000000L}) {
            syscall(call, argument, 0L, 0L, 0L, 0L, long{mark});
            refused = (refused * 2) + (errno == ENOSYS ? 0 : 1);
        }
        // The mark would stay in its register, and catch the calls that print.
        syscall(SYS_getpid, 0L, 0L, 0L, 0L, 0L, 0L);
        if (refused != 0) {
            std::printf("%ld:%x ", call, refused);
        }
    }
    return 0;
}
