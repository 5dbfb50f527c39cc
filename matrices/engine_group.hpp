#pragma once

#include "matrices/checkpoint.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// An engine that is made ready, with some or all of its cells.
struct Member {
    std::vector<const CellPlan*> cells;
    Subject* subject;
};

/// Engines that are measured together, since they share a daemon, or one engine alone.
using Party = std::vector<Member>;

/// The members' cells with their trials, and no conclusion yet.
std::vector<Cell> measure_party(const Party& party, const Notebook& notebook);

/// A cell that has its posture, and no trials yet.
Cell open_cell(Subject& subject, const CellPlan& plan);

} // namespace stackrig
