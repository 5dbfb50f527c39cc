#pragma once

#include "engines/engine_process.hpp"
#include "host/error.hpp"
#include "layers/thread.hpp"
#include "trials/exposure/program.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// Runs the probe in a new process that has a live thread's namespaces, root, credentials, label,
/// filters and pids limit, and returns what it printed. It refuses if that process's posture then
/// differs from the thread's. `id` names its cgroup.
Expected<std::string> run_stand_in(const Thread& thread, Strings arguments, const std::string& id);

/// Whether a stand-in for `wider` would find open all that one for `narrower` would.
bool stands_for(const Posture& wider, const Posture& narrower);

/// A stand-in for each thread of some processes that may reach what no other can.
class StandIns {
public:
    /// Their IDs start with `run_id`.
    StandIns(std::string run_id, const Strings& arguments, const Strings& paths)
        : run_id_(std::move(run_id)), arguments_(arguments), paths_(paths) {}

    void take(const std::vector<ProcessPosture>& processes);
    void hold_against(const std::vector<Observations>& hosts);
    /// Adds the answers of each program that has mounts of its own.
    void add_programs(ProbeRun& run) const;

    /// One for each stand-in.
    std::vector<Observations> answers;
    Strings gaps;

private:
    void copy(const Thread& thread);
    void look_behind_label(Thread bare, Observations& seen) const;
    void look_behind_filters(const Thread& thread, Observations& seen) const;

    [[nodiscard]] std::string new_id() const { return run_id_ + "-" + random_hex(8); }

    std::string run_id_;
    const Strings& arguments_;
    const Strings& paths_;
    /// In the order of `answers`.
    Threads copied_;
    /// Places in `answers`.
    std::map<std::string, std::set<std::size_t>> programs_;
};

/// The helpers whose mounts are their own, and so are shown by no other answers. Under a stack only
/// those count that `baseline` has too.
std::vector<ProcessPosture> isolated_helpers(const Reading& reading, const ProbeRun* baseline);

} // namespace stackrig
