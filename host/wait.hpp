#pragma once

#include "host/error.hpp"
#include <chrono>
#include <functional>
#include <optional>
#include <vector>

namespace stackrig {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Milliseconds = std::chrono::milliseconds;
using Seconds = std::chrono::seconds;

inline Deadline after(Milliseconds time) {
    return Clock::now() + time;
}

inline Milliseconds since(Clock::time_point start) {
    return std::chrono::duration_cast<Milliseconds>(Clock::now() - start);
}

/// From here on, SIGINT, SIGTERM and SIGHUP make the next wait throw Interrupted.
void catch_stop_signals();

/// Puts signals back to their defaults, in a forked child.
void reset_signals();

/// The stop signal that has come, if any.
std::optional<int> caught_signal();

void throw_if_interrupted();

/// How many have come, which lets a long wait inside an undo hear a further one.
int stop_signals_heard();

/// While one exists, waits ignore stop signals, so that an undo runs to its end.
class SignalBlocker : Uncopyable {
public:
    SignalBlocker();
    ~SignalBlocker();
};

/// True once any of `fds` is readable or closed, false at the deadline. Negative ones are ignored.
bool wait_readable(const std::vector<int>& fds, Deadline deadline);

/// For a condition that the kernel offers no descriptor for. False at the deadline.
bool wait_until(const std::function<bool()>& condition, Deadline deadline);

} // namespace stackrig
