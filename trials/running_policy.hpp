#pragma once

#include "layers/thread.hpp"
#include "results/results.hpp"

namespace stackrig {

/// How the threads of a process that runs already stand to a policy: `already`, `not-landed` or
/// `inconclusive`. With `has_guest`, they are not those of the code in the sandbox.
Trial hold_to_policy(const Policy& policy, const Threads& threads, bool has_guest);

} // namespace stackrig
