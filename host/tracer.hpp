#pragma once

#include "host/child.hpp"

#include <set>

namespace stackrig {

/// Stops a process's threads and descendants at each exec and at their exit, so that they can be
/// read however short their lives. While one exists, it takes the wait status of any child of this
/// process.
class Tracer : Uncopyable {
public:
    /// Throws Error if the process cannot be traced.
    explicit Tracer(pid_t pid);
    ~Tracer();

    struct Stop {
        pid_t thread;
        bool at_exit;
    };

    [[nodiscard]] pid_t pid() const { return pid_; }
    /// The programs that still run.
    [[nodiscard]] Strings running() const;

    /// Those that it has followed to their end, or follows still.
    [[nodiscard]] const std::set<pid_t>& followed() const { return followed_; }
    /// The children that it has left to a tracer of the command's own.
    [[nodiscard]] const std::set<pid_t>& released() const { return released_; }
    /// Readable when there may be a stop.
    [[nodiscard]] int fd() const { return events_.get(); }

    /// Never waits. It gives no stop from before the first exec. After a stop, call `resume`.
    std::optional<Stop> next_stop();
    /// Whether it is still at its stop.
    static bool holds(pid_t thread);
    static void resume(pid_t thread);

private:
    std::optional<Stop> take_stop(pid_t thread, int status);

    pid_t pid_;
    Fd events_;
    std::set<pid_t> threads_;
    std::set<pid_t> followed_;
    std::set<pid_t> have_execed_;
    std::set<pid_t> released_;
    bool begun_ = false;
};

/// For a thread that a tracer has stopped in the middle of a call. Left alone, a sleep would go on
/// through restart_syscall, which a policy may forbid, and epoll_wait would fail with EINTR. This
/// has the kernel make the same call again, unless a signal's handler runs.
void restart_unnoticed(pid_t thread);

/// Sends SIGKILL, even to a process whose AppArmor profile lets it receive no signal.
void kill_outright(const Process& process);

} // namespace stackrig
