#pragma once

#include "engines/engine_commands.hpp"
#include "engines/workload.hpp"
#include "host/command.hpp"
#include "runners/launch.hpp"
#include "trials/attempt.hpp"
#include "trials/launch_request.hpp"
#include "trials/launch_watch.hpp"

namespace stackrig {

/// Follows launches to their end, and writes what it sees into an attempt.
class LaunchMonitor {
public:
    /// All output goes to `protocol`.
    LaunchMonitor(Attempt& attempt, const LaunchRequest& request, WorkloadProtocol& protocol,
                  const Secrets& secrets, bool is_command);

    /// Starts a command whose output is kept.
    std::unique_ptr<Running> start(LaunchPlan launch, Runner runner);
    /// Makes a call, and takes in the commands' output meanwhile.
    HttpReply call(const HttpRequest& request);
    /// Takes output that came some other way.
    void hear(const std::string& output);

    /// Follows a command that carries the protocol's script to its end. Each time that the
    /// script waits, it reads the engine and then writes to `input`.
    void follow(Running& running, Pipe& input, const std::function<Reading()>& reader);
    void read(const std::function<Reading()>& reader);

    /// Runs a command that is its own engine process, and reads each of its descendants at every
    /// exec and at its exit.
    void trace(LaunchPlan launch, Runner runner, const std::string& expected);

    /// For a server that has been told to stop. Waits that long for the engine process to end.
    void note_ending(Running& server, Milliseconds patience);

    /// Takes in output for a while. The ending, if the launch has ended by then.
    std::optional<Ending> wait_for(Running& running, Deadline until);
    /// Fails the attempt unless the launch has ended well.
    void judge(const std::optional<Ending>& ending);
    /// Fills in the attempt's output and time.
    void close();

    [[nodiscard]] Deadline deadline() const { return started_ + timeout_; }

private:
    /// Returns the output that has come.
    std::string drain();
    /// Waits for something to happen, and then drains.
    std::string step(const Running& running, Deadline until, int also = -1);

    /// Hands on the readings that are new.
    void pass_on_readings();

    Attempt& attempt_;
    std::function<void(const Reading&)> on_reading_;
    std::function<void(const std::function<void()>&)> at_gate_;
    int concurrent_;
    std::size_t passed_on_ = 0;
    Milliseconds timeout_;
    WorkloadProtocol& protocol_;
    const Secrets& secrets_;
    Clock::time_point started_ = Clock::now();
    Capture out_;
    Capture err_;
    /// A service is watched from before its start, and its health check is no part of it.
    std::optional<LaunchWatch> own_watch_;
    LaunchWatch& watch_;
};

} // namespace stackrig
