#include "host/tracer.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <array>
#include <csignal>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// The kernel then passes over the rig's ordinary children, and reports any tracee all the same.
constexpr int only_tracees = __WCLONE;

sigset_t child_signal() {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

/// Only a tracee that is stopped can be detached.
void let_go(pid_t pid) {
    ptrace(PTRACE_INTERRUPT, pid, nullptr, 0L);
    while (ptrace(PTRACE_DETACH, pid, nullptr, 0L) != 0 && waitpid(pid, nullptr, __WALL) > 0) {
    }
}

} // namespace

Tracer::Tracer(pid_t pid) : pid_(pid), threads_{pid} {
    // A pidfd reports only the end of a process. Stops are announced by SIGCHLD alone.
    const sigset_t set = child_signal();
    sigprocmask(SIG_BLOCK, &set, nullptr);
    events_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
    const long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL |
                         PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    if (!events_ || ptrace(PTRACE_SEIZE, pid, nullptr, options) != 0) {
        throw_errno("trace the command, which is how it is read at exec");
    }
}

Tracer::~Tracer() {
    // A parent cannot reap a tracee until the tracer has seen it die. One that admits no signal is
    // let go: what launched it will kill it outright, which takes a tracer of its own.
    const auto end = [](pid_t thread) {
        if (kill(thread, SIGKILL) != 0 && errno != ESRCH) {
            let_go(thread);
            return true;
        }
        resume(thread);
        return false;
    };
    std::erase_if(threads_, end);
    while (!threads_.empty()) {
        int status = 0;
        const pid_t thread = waitpid(-1, &status, only_tracees);
        if (thread < 0) {
            break;
        }
        if (WIFSTOPPED(status) && !end(thread)) {
            threads_.insert(thread);
        } else {
            threads_.erase(thread);
        }
        // An exec from a thread ends that thread's ID with no report.
        std::erase_if(threads_, [](pid_t each) { return !is_present(proc_path(each)); });
    }
    const sigset_t set = child_signal();
    sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

Strings Tracer::running() const {
    Strings programs =
        distinct(threads_, [&](pid_t thread) { return printable(program_in(proc_path(thread))); });
    return programs;
}

std::optional<Tracer::Stop> Tracer::next_stop() {
    for (signalfd_siginfo info{}; read(fd(), &info, sizeof info) > 0;) {
    }
    int status = 0;
    for (pid_t thread = 0; (thread = waitpid(-1, &status, only_tracees | WNOHANG)) > 0;) {
        if (!WIFSTOPPED(status)) {
            threads_.erase(thread);
        } else if (const auto stop = take_stop(thread, status)) {
            return stop;
        }
    }
    return std::nullopt;
}

std::optional<Tracer::Stop> Tracer::take_stop(pid_t thread, int status) {
    threads_.insert(thread);
    followed_.insert(thread);
    const unsigned event = static_cast<unsigned>(status) >> 16U;
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message);
    const auto other = static_cast<pid_t>(message);
    switch (event) {
    case PTRACE_EVENT_EXEC:
        // A thread that execs takes its leader's ID.
        if (other != thread) {
            threads_.erase(other);
        }
        have_execed_.insert(thread);
        begun_ = true;
        return Stop{thread, false};
    case PTRACE_EVENT_EXIT:
        if (begun_) {
            return Stop{thread, true};
        }
        break;
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
    case PTRACE_EVENT_CLONE:
        // The child may have lived and died before its parent reports it.
        if (siginfo_t info{};
            waitid(P_PID, other, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0) {
            threads_.insert(other);
        }
        break;
    case PTRACE_EVENT_STOP:
        // A process that was told to stop must stay stopped, as it would untraced.
        if (WSTOPSIG(status) != SIGTRAP) {
            ptrace(PTRACE_LISTEN, thread, nullptr, 0L);
            return std::nullopt;
        }
        break;
    default:
        // A child that is stopped before any exec waits for its parent to trace it, and a process
        // can have only one tracer.
        if (WSTOPSIG(status) == SIGSTOP && !have_execed_.contains(thread) &&
            Process::open(thread)) {
            ptrace(PTRACE_DETACH, thread, nullptr, long{SIGSTOP});
            threads_.erase(thread);
            followed_.erase(thread);
            released_.insert(thread);
            return std::nullopt;
        }
        // A signal that is ignored wakes a thread only because it is traced.
        restart_unnoticed(thread);
        ptrace(PTRACE_CONT, thread, nullptr, long{WSTOPSIG(status)});
        return std::nullopt;
    }
    resume(thread);
    return std::nullopt;
}

bool Tracer::holds(pid_t thread) {
    unsigned long message = 0;
    return ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &message) == 0;
}

void Tracer::resume(pid_t thread) {
    ptrace(PTRACE_CONT, thread, nullptr, 0L);
}

void restart_unnoticed([[maybe_unused]] pid_t thread) {
#ifdef __x86_64__
    // The kernel's own codes, which no program sees.
    constexpr long restart_unless_handled = -514;
    constexpr long restart_by_restart_syscall = -516;
    constexpr unsigned long long native_code_segment = 0x33;
    // These fail with EINTR after any stop, and have done nothing by then.
    constexpr std::array<long, 17> never_restarted{
        SYS_io_uring_enter, SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2, SYS_rt_sigtimedwait,
        SYS_semop,          SYS_semtimedop, SYS_io_getevents, SYS_read,         SYS_readv,
        SYS_recvfrom,       SYS_recvmsg,    SYS_recvmmsg,     SYS_accept,       SYS_accept4,
        SYS_sendto,         SYS_sendmsg};
    user_regs_struct registers{};
    if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0 ||
        registers.cs != native_code_segment) {
        return;
    }
    const auto call = static_cast<long>(registers.orig_rax);
    const auto result = static_cast<long>(registers.rax);
    if ((result == restart_by_restart_syscall && call >= 0) ||
        (result == -EINTR && has(never_restarted, call))) {
        registers.rax = static_cast<unsigned long long>(restart_unless_handled);
        ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
    }
#endif
}

void kill_outright(const Process& process) {
    if (process.signal(SIGKILL) || errno == ESRCH) {
        return;
    }
    // No policy is asked about the signal that the kernel sends when such a tracer ends.
    const SignalBlocker blocker;
    const auto seize = [&] {
        // If it has ended, the PID was someone else's.
        if (ptrace(PTRACE_SEIZE, process.pid(), nullptr, long{PTRACE_O_EXITKILL}) == 0 &&
            !process.alive()) {
            let_go(process.pid());
        }
        return std::string();
    };
    answer_from_child(seize, Seconds{10});
}

} // namespace stackrig
