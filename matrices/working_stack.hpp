#pragma once

#include "matrices/engine_group.hpp"

namespace stackrig {

/// Puts the strictest policy that works for each of the member's cells on the engine all at once,
/// leaves out those that do not work together, and probes and times the rest. The answers go into
/// the target's log. A cell is corrected if the probe shows that its policy weakens the engine.
StackRecord measure_working_stack(const GroupMember& member, std::vector<Cell>& cells,
                                  const Checkpoint& checkpoint);

} // namespace stackrig
