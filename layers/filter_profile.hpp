#pragma once

#include "layers/filter.hpp"
#include "layers/seccomp_profile.hpp"

namespace stackrig {

/// An allow list that lets a call through only if the filters and the rule's list all do. Where a
/// filter checks the upper half of an argument, the profile allows only the value that it names.
SeccompProfile profile_within(const SeenFilters& filters, const SeccompRule& rule);

} // namespace stackrig
