#pragma once

#include "results/results.hpp"

namespace stackrig {

Applied applied_from(const Coverage& threads);

/// Sets the cell's effort, reason and label from its trials and its `applied`.
void conclude(Cell& cell);

/// Whether the run failed to measure: something is inconclusive, or everything was skipped.
bool could_not_measure(const Results& results);

/// Whether the engine ran with the policy on it.
bool holds(const Trial& trial);

enum class CheckVerdict { passed, failed, incomplete };

/// A check passes only if every layer holds.
CheckVerdict judge_check(const Results& results);

} // namespace stackrig
