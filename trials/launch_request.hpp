#pragma once

#include "engines/engine.hpp"
#include "engines/workload.hpp"
#include "host/capture.hpp"
#include "host/wait.hpp"

namespace stackrig {

/// For a launch whose usual length is not known yet, and for restarts.
inline constexpr Seconds first_timeout{120};

/// How the processes of `-- COMMAND` are read. A process can have only one tracer, so those of a
/// command that traces its own children can only be sampled.
enum class Tracing { every_descendant, first_process };

/// All that a trial decides about one launch.
struct LaunchRequest {
    Stack stack;
    /// The runner of the launch route.
    Runner launcher = Runner::direct;
    Workload workload = {};
    Milliseconds timeout = first_timeout;
    Capture::Channel output = Capture::Channel::pipe;
    /// Whether a launch that passes, and leaves state in its folder, is made again over that state.
    bool relaunch = false;
    Tracing tracing = Tracing::every_descendant;
};

} // namespace stackrig
