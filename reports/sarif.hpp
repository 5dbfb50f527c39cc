#pragma once

#include "results/results.hpp"

namespace stackrig {

/// SARIF 2.1.0, with a result for each fault of a check, at the lines of the user's files to blame,
/// and one for each change for the worse.
std::string sarif_view(const Results& results);

} // namespace stackrig
