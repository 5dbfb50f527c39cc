#pragma once

#include "trials/attempt.hpp"

namespace stackrig {

/// For a list of syscalls on a route that replaces the engine's own filter: the same placement,
/// with a profile that refuses what either does. Nothing for any other placement.
std::optional<Placement> merged_with_own(const Placement& placement, const Baseline& baseline);

} // namespace stackrig
