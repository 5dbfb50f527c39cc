#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Lists the changes for the worse in `results.regressions`, and the others in
/// `results.expectation`.
void hold_against(Results& results, const Results& expected);

/// The cells that changed, and what changed around them.
std::string changes_view(const Results& before, const Results& after);

} // namespace stackrig
