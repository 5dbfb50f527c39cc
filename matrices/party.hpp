#pragma once

#include "matrices/notebook.hpp"
#include "matrices/trials/subject.hpp"

namespace stackrig {

/// An engine's plan, with the engine made ready.
struct Member {
    const EnginePlan* plan;
    Subject* subject;
};

/// Engines that are measured together, since they share a daemon, or one engine alone.
using Party = std::vector<Member>;

/// The cells of the party's engines, and one host that holds nothing but their records.
Results measure_party(const Party& party, const Notebook& notebook);

/// A cell that has its posture, and no trials yet.
Cell open_cell(Subject& subject, const CellPlan& plan);

} // namespace stackrig
