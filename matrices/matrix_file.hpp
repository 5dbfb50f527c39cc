#pragma once

#include "matrices/request.hpp"
#include "results/results.hpp"

namespace stackrig {

// Each takes a matrix by NAME or FILE, and throws InputError.

/// Fills in what the request leaves open.
void apply_matrix(Request& request, const std::string& matrix);

/// These are no part of a request, so that nothing which measures can see them.
std::vector<Inference> matrix_claims(const std::string& matrix);
std::vector<ClaimedTotals> matrix_totals(const std::string& matrix);

std::string matrix_summary(const std::string& matrix);

} // namespace stackrig
