#pragma once

#include "matrices/engine_group.hpp"

namespace stackrig {

/// Puts the strictest policy that works for each of the member's cells on the engine all at once,
/// leaves out those that do not work together, and probes and times the rest.
StackRecord measure_working_stack(const GroupMember& member, const std::vector<Cell>& cells);

} // namespace stackrig
