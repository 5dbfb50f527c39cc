#pragma once

#include "engines/engine_process.hpp"
#include "engines/workload.hpp"
#include "evidence/evidence.hpp"
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/wait.hpp"

namespace stackrig {

class LaunchWatch;

/// For a launch whose usual length is not known yet, and for restarts.
inline constexpr Seconds first_timeout{120};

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
    /// What a service is put through before that.
    std::vector<LifeEvent> events = {};
    /// How long the engine process gets to end after the engine's `stop` step.
    Milliseconds stop_patience = {};
    /// Reading a thread's filters stops it, which cuts some calls short.
    bool read_filters = true;
    /// How much of the output is kept.
    std::size_t kept_output = Capture::usual_bytes;
    /// If set, it is called with each settled reading, while the threads in it are still there.
    std::function<void(const Reading&)> on_reading = {};
    /// How many sandboxes run at once.
    int concurrent = 1;
    /// If set, it is called once the sandbox is up and has been read, and must call the function
    /// that it is given, which lets the workload start.
    std::function<void(const std::function<void()>&)> at_gate = {};
    /// As `LaunchPlan::group_id`.
    std::string group_id = {};
    /// For a service: what has watched it since before its start.
    LaunchWatch* watch = nullptr;
    /// Whether the stack is on the steps that make the sandbox and enter it, as well as its start.
    bool wraps_steps = false;
    /// Whether an application is only read where it would begin, with none of its own profiles.
    bool stays_at_gate = false;
    /// Whether an application goes without the restrictions that its baseline keeps.
    bool is_loosened = false;
};

inline Milliseconds restart_timeout(const LaunchRequest& request) {
    return std::max<Milliseconds>(request.timeout, first_timeout);
}

/// What the user chose, for every launch of a run.
struct TrialOptions {
    Workload workload;
    /// For one launch. If unset, it follows from how long the baseline took.
    std::optional<Milliseconds> timeout;
    fs::path rootfs;
    std::string image;
    /// From `docker save`. Their images keep their names.
    std::vector<fs::path> image_archives;
    bool allow_restart = false;
    /// Whether the user accepts a stack that takes a protection away from the engine.
    bool allow_weaker = false;
    /// The calls, programs, functions and losses that the user accepts, by name.
    Strings accepted;
    /// Whether a setting that cannot be read back keeps a check from passing.
    bool strict = false;
    /// Whether to leave out a cell's host-wide routes once another route works.
    bool fewer_restarts = false;
    /// How many times a trial must pass.
    int repeat = 1;
    /// How many sandboxes each launch runs at once.
    int concurrent = 1;
    /// Whether a service must also pass a reload, log rotation, a crash and a first start.
    bool whole_life = false;
    /// Whether each stack stands for something that a host lacks, as in `fallbacks`.
    bool takes_away = false;
    /// Whether the machine ends with the run, so that nothing need be put back.
    bool is_throwaway = false;
    /// How long to look for the cause of each break.
    Milliseconds cause_time{};
};

} // namespace stackrig
