#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// What the engine's threads show of a policy, after a workload that passed.
struct ReadBack {
    Outcome outcome = Outcome::inconclusive;
    std::string detail;
    Coverage threads;
    Strings notes;
};

/// `stack` is all that the attempt had on it.
ReadBack read_back(const Placement& placement, const Stack& stack, const Attempt& attempt,
                   const Baseline& baseline);

/// Fills in a cell's `applied`, and what goes with it.
void note_posture(Cell& cell, LayerId id, const Threads& threads, const Posture& inherited);

} // namespace stackrig
