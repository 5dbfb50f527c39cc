#pragma once

#include "engines/route.hpp"
#include "trials/attempt.hpp"

namespace stackrig {

/// Where the engine's processes are, seen from the unit that the route confines. A unit's settings
/// bind the processes in its cgroup, and most of them also bind what those start.
UnitReach reach_of(const Route& route, const Attempt& attempt);

} // namespace stackrig
