#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// A sentence for each flag that says what to measure, and that an engine of the plan would ignore.
Strings unused_flags(const Plan& plan);

/// A sentence if there are `given` binaries, and no engine takes any.
Strings unused_binaries(const Strings& given, const Plan& plan);

/// Whether a check leaves the policy out: a file of the rig's own form lists alternatives for each
/// layer, and a check takes the first of each file. `policy` is one of `policies`.
bool is_later_alternative(const Policy& policy, const std::vector<Policy>& policies);

/// A sentence for each of the loaded policies that a check leaves out. Throws InputError if one
/// file has taken another's place.
Strings left_out_of_check(const Plan& plan);

} // namespace stackrig
