#pragma once

#include "results/results.hpp"

namespace stackrig {

/// The trials, then the matrix and its legend.
std::string matrix_view(const Results& results, bool colour);

/// The cells of one process that was inspected.
std::string posture_view(const Results& results);

} // namespace stackrig
