#pragma once

#include "trials/baseline.hpp"

namespace stackrig {

/// What a reader must know about a thread that has the layer.
std::optional<Finding> caveat_on(LayerId layer, const Posture& thread);

/// What a reader must know about a policy that has landed. If `workload_is_helper`, the workload's
/// shell need not carry it.
Findings findings_on(const Placement& placement, const Attempt& attempt, const Baseline& baseline,
                     bool binds_workload);

/// What the stack has changed beside its own layers and its losses. `speaks_for_all` is true of one
/// of its placements, which is given what belongs to none.
Findings side_effects(const ThreadComparison& comparison, const Stack& stack, LayerId own,
                      bool speaks_for_all);

} // namespace stackrig
