#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// Why a stack that is known to break the engine does so. `seen` has what the failure said. The
/// search stops when its time is up, and gives what it suspects by then.
Cause find_cause(EngineUnderTest& target, const Stack& stack, Cause seen);

} // namespace stackrig
