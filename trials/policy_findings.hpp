#pragma once

#include "trials/attempt.hpp"

namespace stackrig {

/// What a reader must know about a thread that has the layer.
std::optional<Finding> caveat_on(LayerId layer, const Posture& thread);

/// What a reader must know about a policy that has landed. Unless `binds_workload`, the workload's
/// shell need not carry it.
Findings findings_on(const Placement& placement, const Attempt& attempt, const Baseline& baseline,
                     bool binds_workload);

} // namespace stackrig
