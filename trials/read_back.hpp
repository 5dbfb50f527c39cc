#pragma once

#include "engines/engine.hpp"
#include "engines/route.hpp"
#include "results/results.hpp"
#include "trials/attempt.hpp"

namespace stackrig {

/// Holds each policy of a stack against the threads of a launch in which the engine was seen.
ReadBacks read_back(const Engine& engine, const Stack& stack, const Attempt& attempt,
                    const Baseline& baseline);

/// The same for a process that runs already, and so has no baseline.
ReadBack read_back(const Policy& policy, const Reading& reading, const Observations& answers = {});

/// The states of the stack's settings that only the probe shows.
ReadBacks probed_settings(const Stack& stack, const ProbeRun& before, const ProbeRun& after);

/// Fills in a cell's `applied`, and what goes with it.
void note_posture(Cell& cell, const Threads& threads, const Thread& inherited);

/// Where the engine's processes are, seen from the unit that the route confines. A unit's settings
/// bind the processes in its cgroup, and most of them also bind what those start.
UnitReach reach_of(const Route& route, const Attempt& attempt);

/// What a reader must know about a thread that has the layer.
std::optional<Finding> caveat_on(LayerId layer, const Posture& thread);

/// What a reader must know about a policy that has landed. Unless `binds_workload`, the workload's
/// shell need not carry it.
Findings findings_on(const Placement& placement, const Attempt& attempt, const Baseline& baseline,
                     bool binds_workload);

} // namespace stackrig
