#pragma once

#include "engines/workload.hpp"
#include "host/fd.hpp"
#include "host/wait.hpp"

namespace stackrig {

/// What the user chose, for every launch of a run.
struct TrialOptions {
    Workload workload;
    /// For one launch. If unset, it follows from how long the baseline took.
    std::optional<Milliseconds> timeout;
    fs::path rootfs;
    std::string image;
    bool allow_restart = false;
    /// Whether the user accepts a stack that takes a protection away from the engine.
    bool allow_weaker = false;
    /// Whether a setting that cannot be read back keeps a check from passing.
    bool strict = false;
    /// Whether to leave out a cell's host-wide routes once another route works.
    bool fewer_restarts = false;
    /// How many times a trial must pass.
    int repeat = 1;
    /// How many sandboxes each launch runs at once.
    int concurrent = 1;
    /// Whether a service must also pass a reload, log rotation, a crash and a first start, and
    /// whether it or a command fails by logging a new refusal.
    bool whole_life = false;
    /// How long to look for the cause of each break.
    Milliseconds cause_time{};
};

} // namespace stackrig
