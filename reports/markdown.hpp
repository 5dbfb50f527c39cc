#pragma once

#include "results/results.hpp"

namespace stackrig {

/// The matrix, the claims beside it, and where and with what it was measured. Its headings are of
/// the second level, so that it can stand in a page.
std::string markdown_view(const Results& results);

} // namespace stackrig
