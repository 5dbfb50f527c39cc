#pragma once

#include "engines/engine_process.hpp"
#include "host/tracer.hpp"
#include "results/results.hpp"
#include "runners/host_state.hpp"
#include "trials/life_event.hpp"

#include <memory>

namespace stackrig {

/// One launch of an engine, and what was seen of it. A broken engine is one of these.
struct Attempt {
    enum class End {
        passed,
        failed,
        timed_out,
        /// The route could not be set up.
        rejected,
        /// The engine's own preparation failed, so nothing was launched.
        unprepared,
    };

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
    std::vector<Reading> readings;
    /// Whether it is a command, and whether any of its descendants got away unread.
    bool traced = false;
    bool missed_descendants = false;
    std::vector<Casualty> casualties;
    bool saw_every_death = true;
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
    /// What a command, or a service in its whole life, has logged of calls that were refused.
    Strings logged_refusals;

    [[nodiscard]] bool passed() const { return end == End::passed; }
    [[nodiscard]] bool broke() const { return end == End::failed || end == End::timed_out; }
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
    [[nodiscard]] LaunchRecord record(const std::string& purpose) const;
};

Attempt as_later(Attempt later, Attempt earlier, LifeEvent event);

} // namespace stackrig
