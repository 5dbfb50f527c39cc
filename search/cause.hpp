#pragma once

#include "search/variation.hpp"

namespace stackrig {

/// Why a stack that is known to miss the goal does so. `seen` has what the failure said. The search
/// stops when its time is up, and gives what it suspects by then. It tries the needs in `hint`
/// first.
Cause find_cause(EngineUnderTest& target, const Stack& stack, Goal goal, Cause seen,
                 const Strings& hint = {});

/// The same, however long it takes, for a cause that a label rests on.
Cause find_whole_cause(EngineUnderTest& target, const Stack& stack, Goal goal, Cause seen);

/// The goal that a trial with a cause has missed.
inline Goal goal_missed_by(const Trial& trial) {
    if (std::ranges::any_of(trial.losses, &Difference::is_probed)) {
        return Goal::opens_nothing;
    }
    return trial.losses.empty() ? Goal::runs : Goal::keeps_protection;
}

} // namespace stackrig
