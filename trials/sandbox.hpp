#pragma once

#include "host/command.hpp"
#include "trials/attempt.hpp"
#include "trials/launch_request.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// All that decides how one launch goes.
struct LaunchSpec : LaunchRequest {
    const Engine& engine;
    /// The engine's default config.json, if it takes one.
    std::string oci_spec;
    /// Whether its stack holds only what the engine always has.
    bool is_baseline = false;
};

/// Makes a sandbox, runs the workload in it, and removes it. Host-wide edits are in force already.
Attempt run_sandbox(Rig& rig, const LaunchSpec& spec);

/// The command that starts the engine, with its options.
Strings launch_words(const Engine& engine, const Options& options, Values values);

/// Gives a sandbox's folder to the engine's user, as the host sees that user under the stack.
void hand_over(const fs::path& folder, const Engine& engine, const Stack& stack);

/// Starts `spec.concurrent` sandboxes, one after another, and lets their workloads go together once
/// the last is up. It passes only if all do.
Attempt run_sandboxes(Rig& rig, const LaunchSpec& spec);

} // namespace stackrig
