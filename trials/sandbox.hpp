#pragma once

#include "host/capture.hpp"
#include "trials/attempt.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// All that decides how one launch goes.
struct LaunchSpec {
    const Engine& engine;
    Stack stack;
    /// The runner of the launch route.
    Runner launcher = Runner::direct;
    Workload workload;
    Milliseconds timeout;
    /// The engine's default config.json, if it takes one.
    std::string oci_spec;
    bool with_filters = false;
    Capture::Channel output = Capture::Channel::pipe;
    /// Whether a launch that passes, and leaves state in its folder, is made again over that state.
    bool relaunch = false;
};

/// Makes a sandbox, runs the workload in it, and removes it. Host-wide edits are in force already.
Attempt run_sandbox(Rig& rig, const LaunchSpec& spec);

/// The command that starts the engine, with its options.
Strings launch_words(const Engine& engine, const Options& options, Values values);

} // namespace stackrig
