#pragma once

#include "results/tightening.hpp"
#include "trials/target.hpp"

namespace stackrig {

/// Launches the engine that many times with the stack and without it, in turns. A launch that fails
/// is evidence like any other, and counts against the stack's verdict.
Timing time_launches(TrialTarget& target, const Stack& stack, int pairs);

} // namespace stackrig
