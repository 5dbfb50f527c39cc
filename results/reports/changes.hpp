#pragma once

#include "results/results.hpp"

namespace stackrig {

/// The cells that changed, and what changed around them.
std::string changes_view(const Results& before, const Results& after);

} // namespace stackrig
