#pragma once

#include "results/results.hpp"

namespace stackrig {

/// One page, which fetches nothing and has no script.
std::string html_view(const Results& results);

} // namespace stackrig
