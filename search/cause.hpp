#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// What the engine needs of the policies that a verdict blames. The search stops at the deadline,
/// and gives what it suspects by then. It tries the needs in `hint` first.
Cause find_cause(EngineUnderTest& target, const Stack& guilty, const Verdict& verdict,
                 Deadline deadline, const Strings& hint = {});

} // namespace stackrig
