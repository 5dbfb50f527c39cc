#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Joins the results of separate runs. Every measured cell stays, with its own host, which is
/// renamed if its name is taken. A cell that one run skipped gives way to another run's measured
/// one.
Results merge_results(const std::vector<Results>& runs);

/// For a view that has one place for each engine and layer. Of cells that agree the first stays.
/// Where they disagree, each goes under the name "ENGINE on HOST", so that none speaks for the
/// rest.
Results with_disagreements_apart(Results results);

} // namespace stackrig
