#pragma once

#include "layers/filter.hpp"
#include "layers/posture.hpp"

namespace stackrig {

/// What the filters refuse together, by name.
Interned<RefusedCalls> refused_calls(const SeenFilters& filters);

/// Whether a name in a RefusedCalls is of the host's own architecture.
inline bool is_native_call(const std::string& name) {
    return !contains(name, ":");
}

} // namespace stackrig
