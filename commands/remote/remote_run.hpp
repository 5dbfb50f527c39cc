#pragma once

#include "lab/remote.hpp"
#include "matrices/checkpoint.hpp"
#include "matrices/measurement.hpp"

namespace stackrig {

/// A subcommand as the user gave it, which can be spelt for its request or for a part of that.
struct Invocation {
    Measurement subcommand;
    /// The flags that results record.
    std::function<Strings(const Request&)> recorded;
    /// The flags that ask the rig on another host for the same, with paths as they are there.
    std::function<Strings(const Request&, const Remote&)> passed;
};

/// Carries the plan's files to another host, and has the rig there take it. A run keeps its trials
/// in `checkpoint` as they end.
MeasureResult run_remotely(Remote& remote, const Invocation& invocation, const Plan& plan,
                           Checkpoint* checkpoint = nullptr);

/// Brings `out` back too.
MeasureResult tighten_remotely(Remote& remote, const Invocation& invocation, const Plan& plan,
                               const fs::path& out);

/// What a dry run there prints.
std::string dry_run_remotely(Remote& remote, const Invocation& invocation, const Plan& plan);

} // namespace stackrig
