#pragma once

#include "reports/listing.hpp"
#include "results/results.hpp"

namespace stackrig {

/// A summary and the next step, and then each engine's answers.
std::string matrix_view(const Results& results, ViewStyle style);

/// The cells of one process that was inspected.
std::string posture_view(const Results& results);

} // namespace stackrig
