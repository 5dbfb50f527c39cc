#pragma once

#include "layers/syscalls.hpp"
#include "search/usage.hpp"

namespace stackrig {

/// The calls that a general filter allows whether or not they were seen.
const Syscalls& harmless_calls();

struct FilterBrief {
    /// The calls that are not harmless, and that the engine needs.
    Needs calls;
    /// Whether it runs other people's code, which may do all that an ordinary program does.
    bool runs_any_code = false;
    /// The calls that the filter of the engine's unit allows, if it has one. That is then narrowed
    /// and not replaced.
    std::optional<Syscalls> allowed_now = {};
};

/// A filter in systemd's groups, with its lines and their comments. Nothing if the unit's own
/// refuses all that this would. `groups` are those of the systemd that is to read the lines.
std::optional<Policy> general_filter(const FilterBrief& brief,
                                     const SyscallGroups& groups = unit_groups());

} // namespace stackrig
