#pragma once

#include "engines/engine.hpp"
#include "host/expected.hpp"

namespace stackrig {

Strings layers_in(const Stack& stack);
bool has_layer(const Stack& stack, LayerId layer);

/// The runner of a launch route that the user has not chosen one for.
Runner default_launcher();

/// Why the runner cannot apply it on this host, with the fix.
Expected<> runner_supports(const Placement& placement);

} // namespace stackrig
