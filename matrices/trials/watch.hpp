#pragma once

#include "engines/workload.hpp"
#include "host/capture.hpp"
#include "matrices/trials/attempt.hpp"
#include "runners/launch.hpp"

namespace stackrig {

/// Follows launches to their end, and writes what it sees into an attempt.
class Watch {
public:
    Watch(Attempt& attempt, Milliseconds timeout);

    /// Starts a command whose output is kept.
    std::unique_ptr<Running> start(Launch launch, Runner runner);

    /// Runs a command that carries the performance's script, and calls `read` each time that the
    /// script waits.
    void perform(Launch launch, Runner runner, Performance& performance,
                 const std::function<Reading(const Running&)>& read);

    /// Runs a command that is its own engine process, and reads it at exec, as it runs and as it
    /// exits.
    void trace(Launch launch, Runner runner, const std::string& expected);

    /// Takes in output for a while. The ending, if the launch has ended by then.
    std::optional<Ending> wait_for(Running& running, Deadline until);
    /// Fails the attempt unless the launch has ended well.
    void judge(const std::optional<Ending>& ending);
    /// Fills in the attempt's output and time.
    void close();

    [[nodiscard]] Deadline deadline() const { return started_ + timeout_; }

private:
    /// Waits for something to happen, and returns the output that came.
    std::string step(const Running& running, Deadline until, int also = -1);

    Attempt& attempt_;
    Milliseconds timeout_;
    Clock::time_point started_ = Clock::now();
    Capture out_;
    Capture err_;
};

} // namespace stackrig
