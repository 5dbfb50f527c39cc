#pragma once

#include "matrices/engine_group.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// What a trial of the cell has applied. Nothing for one whose policy is no longer on the host.
std::optional<Placement> placement_of(EngineUnderTest& target, const CellPlan& plan,
                                      const Trial& trial);

/// A cell must not blame its engine for the policies or routes that happened to be given. So where
/// the trials of one of the group's cells would end in `engine-blocks` or `not-exposed`, this adds
/// those of milder policies, or notes that the engine's file lacks routes. It may change the host's
/// LSM policy meanwhile.
void earn_labels(const EngineGroup& group, std::vector<Cell>& cells);

/// Puts the strictest policy that works for each of the member's cells on the engine all at once,
/// leaves out those that do not work together, and probes and times the rest.
StackRecord measure_working_stack(const GroupMember& member, const std::vector<Cell>& cells);

} // namespace stackrig
