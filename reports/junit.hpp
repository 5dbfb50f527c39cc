#pragma once

#include "results/results.hpp"

namespace stackrig {

/// A suite for each engine and a case for each cell. A regression or a failed check is a failure,
/// and missing evidence is an error. What a run finds, `engine-blocks` too, passes.
std::string junit_view(const Results& results);

} // namespace stackrig
