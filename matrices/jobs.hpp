#pragma once

#include "matrices/engine_group.hpp"

namespace stackrig {

/// Measures the members' cells in up to `jobs` processes at once, and earns their labels. None may
/// have a host-wide route.
std::vector<Cell> measure_side_by_side(const EngineGroup& members, std::size_t jobs);

} // namespace stackrig
