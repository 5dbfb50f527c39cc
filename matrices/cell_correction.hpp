#pragma once

#include "matrices/engine_group.hpp"

namespace stackrig {

/// A cell's trials are not probed, so a policy that works there may bring a loss all by itself.
/// This tries it alone with the probe. If it does not hold, the cell takes that trial, milder
/// policies get their turn, and the result is true.
bool correct_cell(EngineUnderTest& target, const CellPlan& plan, const Placement& suspect,
                  Cell& cell, const Checkpoint& checkpoint);

} // namespace stackrig
