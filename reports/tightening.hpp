#pragma once

#include "results/tightening.hpp"

namespace stackrig {

/// What a search has kept and left out, what that costs, and the files that it has written to
/// `folder`.
std::string tightening_view(const Tightening& found, const std::string& folder);

/// For a dry run.
std::string estimate_view(const SearchEstimate& estimate, const std::string& engine,
                          bool may_restart);

} // namespace stackrig
