#pragma once

#include "results/results.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// An engine, and what is to be put on it.
struct Experiment {
    TrialTarget* target;
    Stack stack;
    /// The target's own, unless a search asks for less.
    std::optional<Standard> standard = {};
};

/// For each experiment, a trial for each of its placements.
std::vector<std::vector<Trial>> run_trials(const std::vector<Experiment>& experiments);

inline Trial try_alone(TrialTarget& target, const Placement& placement) {
    return run_trials({{&target, {placement}}}).front().front();
}

/// A trial that has no evidence yet.
Trial open_trial(const Placement& placement);

/// A trial that is not made.
Trial untried(Trial trial, const Reason& obstacle);

/// Whether the trial is of the placement's route and runner, and whether of its policy too.
bool is_on_route(const Trial& trial, const Placement& placement);
bool is_trial_of(const Trial& trial, const Placement& placement);

/// Whether a route that one policy has not landed on is worth trying with the layer's next.
bool another_may_land(LayerId layer);

/// The effort that a placement takes.
Effort rung_of(const Placement& placement);

/// The lines of the user's files that make up a policy.
std::vector<PolicyLine> lines_of(const Policy& policy);

/// The records of a launch's starts, for results.
std::vector<LaunchRecord> transcripts_of(const Launch& launch, const std::string& purpose);

} // namespace stackrig
