#pragma once

#include "host/process.hpp"

#include <optional>
#include <sys/types.h>

namespace stackrig {

/// Stops a process at each exec and at its exit, so that it can be read however short its life.
class Tracer {
public:
    /// Throws Error if the process cannot be traced.
    explicit Tracer(pid_t pid);
    ~Tracer();
    Tracer(const Tracer&) = delete;
    Tracer& operator=(const Tracer&) = delete;

    enum class Stop { exec, exit };

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] bool gone() const { return gone_; }
    /// Readable when there may be a stop.
    [[nodiscard]] int fd() const { return events_.get(); }
    /// Never waits. After a stop, call `resume`.
    std::optional<Stop> next_stop();
    void resume() const;

private:
    pid_t pid_;
    Fd events_;
    bool gone_ = false;
};

/// Sends SIGKILL, even to a process whose AppArmor profile lets it receive no signal.
void kill_outright(const Process& process);

} // namespace stackrig
