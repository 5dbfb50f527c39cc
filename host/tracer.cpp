#include "host/tracer.hpp"

#include "host/child.hpp"
#include "host/error.hpp"

#include <csignal>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stackrig {
namespace {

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

Tracer::Tracer(pid_t pid) : pid_(pid) {
    // A pidfd reports only the end of a process. Stops are announced by SIGCHLD alone.
    const sigset_t set = child_signal();
    sigprocmask(SIG_BLOCK, &set, nullptr);
    events_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
    const long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL;
    if (!events_ || ptrace(PTRACE_SEIZE, pid, nullptr, options) != 0) {
        throw_errno("trace the command, which is how it is read at exec");
    }
}

Tracer::~Tracer() {
    // Its parent cannot reap it until the tracer has seen it die.
    if (!gone_ && kill(pid_, SIGKILL) != 0) {
        // What launched it will kill it outright, which takes a tracer of its own.
        let_go(pid_);
    } else if (!gone_) {
        resume();
        for (int status = 0; waitpid(pid_, &status, __WALL) > 0 && WIFSTOPPED(status);) {
            resume();
        }
    }
    const sigset_t set = child_signal();
    sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

std::optional<Tracer::Stop> Tracer::next_stop() {
    for (signalfd_siginfo info{}; read(fd(), &info, sizeof info) > 0;) {
    }
    while (!gone_) {
        int status = 0;
        const pid_t changed = waitpid(pid_, &status, __WALL | WNOHANG);
        if (changed == 0) {
            break;
        }
        gone_ = changed < 0 || !WIFSTOPPED(status);
        const unsigned event = gone_ ? 0 : static_cast<unsigned>(status) >> 16U;
        if (event == PTRACE_EVENT_EXEC || event == PTRACE_EVENT_EXIT) {
            return event == PTRACE_EVENT_EXEC ? Stop::exec : Stop::exit;
        }
        if (event == PTRACE_EVENT_STOP) {
            // A process that was told to stop must stay stopped, as it would untraced.
            ptrace(WSTOPSIG(status) == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, pid_, nullptr, 0L);
        } else if (!gone_) {
            ptrace(PTRACE_CONT, pid_, nullptr, long{WSTOPSIG(status)});
        }
    }
    return std::nullopt;
}

void Tracer::resume() const {
    ptrace(PTRACE_CONT, pid_, nullptr, 0L);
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
