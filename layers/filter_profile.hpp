#pragma once

#include "layers/filter.hpp"
#include "layers/posture.hpp"
#include "layers/seccomp_profile.hpp"

namespace stackrig {

/// An allow list that lets a call through only if the filters and the rule's list all do. Where a
/// filter checks the upper half of an argument, the profile allows only the value that it names.
SeccompProfile profile_within(const SeenFilters& filters, const SeccompRule& rule);

/// For each call that `before` refuses with some arguments that `after` allows: one such case,
/// named as in RefusedCalls. A call that `after` leaves to a tracer is one too, if it allows
/// ptrace.
Strings arguments_freed(const SeenFilters& before, const SeenFilters& after);

/// The lower halves of the values that the filters allow for an argument, if they allow only a
/// list.
std::optional<std::set<std::uint32_t>> listed_values(const SeenFilters& filters, const Call& call,
                                                     std::size_t argument);

/// What the filters refuse together, by name.
Interned<RefusedCalls> refused_calls(const SeenFilters& filters);

/// Whether a name in a RefusedCalls is of the host's own architecture.
inline bool is_native_call(const std::string& name) {
    return !contains(name, ":");
}

} // namespace stackrig
