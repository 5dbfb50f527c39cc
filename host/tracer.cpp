#include "host/tracer.hpp"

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
    if (!gone_) {
        kill(pid_, SIGKILL);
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

} // namespace stackrig
