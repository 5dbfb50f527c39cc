#pragma once

#include "matrices/plan.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// An engine that is made ready, with some or all of its cells.
struct GroupMember {
    std::vector<const CellPlan*> cells;
    EngineUnderTest* target;
};

/// Engines that are measured together, since they share a daemon, or one engine alone.
using EngineGroup = std::vector<GroupMember>;

/// The members' cells with their trials, and no conclusion yet.
std::vector<Cell> measure_group(const EngineGroup& group);

/// A cell that has its posture, and no trials yet.
Cell open_cell(EngineUnderTest& target, const CellPlan& plan);

} // namespace stackrig
