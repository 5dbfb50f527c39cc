#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Joins the results of separate runs. Every cell stays, with its own host, which is renamed if its
/// name is taken. Only a cell that a run skipped gives way, to one that the same machine measured.
Results merge_results(const std::vector<Results>& runs);

/// The places, as "ENGINE LAYER", where runs measured different answers.
Strings disagreements(const Results& results);

/// For a view that has one place for each engine and layer. Of runs' cells that agree the first
/// stays. Where they disagree, or one is a check's, each goes under the name "ENGINE on HOST", so
/// that none speaks for the rest. A cell that only some hosts skipped goes there too.
Results with_disagreements_apart(Results results);

} // namespace stackrig
