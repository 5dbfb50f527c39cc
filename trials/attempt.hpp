#pragma once

#include "engines/engine_process.hpp"
#include "host/tracer.hpp"
#include "judge/verdict.hpp"
#include "runners/host_state.hpp"

#include <memory>

namespace stackrig {

inline const char* phrase_for(LifeEvent event) {
    constexpr std::array phrases{"a start and its work", "a reload",
                                 "log rotation",         "a start after a crash",
                                 "a first start",        "a stop and a new start"};
    return phrases.at(static_cast<std::size_t>(event));
}

/// One launch of an engine, and what was seen of it. A broken engine is one of these.
struct Attempt {

    std::string sandbox_id;
    End end = End::passed;
    std::string detail;
    std::string runner;
    Strings commands;
    std::string output;
    std::string errors;
    std::int64_t milliseconds = 0;
    /// Until the workload was ready to start.
    std::int64_t start_up_milliseconds = 0;
    /// With the restarts of services that it took.
    Milliseconds with_restarts{};
    std::vector<Reading> readings;
    /// What a guest's kernel has said of the workload's shell.
    std::map<std::string, std::string> guest_facts;
    /// Whether it is a command, and whether any of its descendants got away unread.
    bool traced = false;
    bool missed_descendants = false;
    Events events;
    bool saw_every_event = false;
    /// The processes that no reading shows, as they were at their exit.
    ThreadKinds ended;
    ThreadKinds killed;
    /// The paths of the programs that have set the sandbox up. For a command that is all of them.
    std::multiset<std::string> helpers;
    /// What each command line of a command had at its exec.
    std::map<std::string, ThreadKind> at_exec;
    /// Whether the engine process ended after the engine's `stop` step.
    bool stopped = false;
    /// Whether the engine left anything in its folder.
    bool left_state = false;
    /// Unless this is a start: the launch before it, whose state it found, and which passed.
    std::shared_ptr<const Attempt> earlier;
    /// The sandboxes that ran beside it, under --concurrent.
    std::vector<std::shared_ptr<const Attempt>> beside;
    LifeEvent event = LifeEvent::start;
    /// By the clock of the audit records. It is not set for a start.
    std::chrono::system_clock::time_point began;

    [[nodiscard]] bool passed() const { return end == End::passed; }

    /// The first thing to go wrong is the one that counts.
    void fail(End how, const std::string& why);
    void fail(const ApplyFailure& failure);

    /// Those beside it and the earlier ones, if any, and then this.
    [[nodiscard]] std::vector<const Attempt*> launches() const;

    /// Whether the engine process was found each time that it was looked for.
    [[nodiscard]] bool saw_engine() const;
    /// Each of the engine's threads as it was last seen.
    [[nodiscard]] Threads settled_threads() const;
    [[nodiscard]] std::vector<ProcessPosture> settled_processes() const;
    /// The same, with those of the workload and the helpers.
    [[nodiscard]] ThreadKinds kinds() const;
    /// What is kept of this start, but for the read-back of a stack.
    [[nodiscard]] Start as_evidence() const;
    [[nodiscard]] Seen<Snapshot> snapshot() const;
};

Attempt as_later(Attempt later, Attempt earlier, LifeEvent event);

/// The launches with no layer added, with the threads that a policy is read against.
struct Baseline {
    std::vector<Attempt> runs;
    /// What a canary has under that launch: the host's doing, not the engine's.
    std::optional<Thread> inherited;
    /// Why no trial can stand on it, if none can.
    std::optional<Reason> fault;
};

} // namespace stackrig
