#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// Whether a launch that broke under the stack is the engine's doing. If it may be the rig's own,
/// this says why, with the fix.
Expected<> rule_out_rig_limits(TrialTarget& target, const Stack& stack, const Attempt& broken);

} // namespace stackrig
