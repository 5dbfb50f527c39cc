#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// A policy that the engine is handed for its sandbox must bind the code in there. Where the rig
/// could not read that code from the host, this asks it, in a launch of its own, and corrects a
/// trial that holds. The probe, where it has run, shows whether a guest's filter is the policy's.
void question_workload(TrialTarget& target, const Stack& stack, const Placement& placement,
                       const Attempt& attempt, const ProbePair& probed, Trial& trial);

} // namespace stackrig
