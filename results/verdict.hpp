#pragma once

#include "results/results.hpp"

namespace stackrig {

Applied applied_from(const Coverage& threads);

/// Sets the cell's effort, reason and label from its trials and its `applied`.
void conclude(Cell& cell);

/// Whether the layer missed an engine whose other routes the rig was not told of. That is measured
/// as far as it can be, and shows nothing about those routes.
bool is_beyond_launch(const Cell& cell);

/// The trial that gives the cell its effort, if the rig had to ease a policy for it. Else null.
const Trial* eased_answer(const Cell& cell);

/// Whether the run failed to measure: something is inconclusive, or everything was skipped.
bool could_not_measure(const Results& results);

/// Whether the engine ran with the policy on it, and lost no protection that the user has not let
/// go.
bool holds(const Trial& trial);
/// Whether the policy broke the engine or weakened it. Both count the same for a cell's effort.
bool harms(const Trial& trial);

enum class CheckVerdict { passed, failed, incomplete };

/// A check passes only if every layer holds. Settings that are `unverified` keep it from passing
/// only under --strict.
CheckVerdict judge_check(const Results& results);

} // namespace stackrig
