#pragma once

#include "layers/syscalls.hpp"

#include <linux/filter.h>

namespace stackrig {

/// A seccomp filter, in classic BPF.
using Filter = std::vector<sock_filter>;

/// A list is compiled for every architecture that this host runs, so that a 32-bit call is no way
/// round it. `held` is the bounding set that a profile's conditions are about.
Filter compile_filter(const SeccompRule& rule, CapabilitySet held);

/// Puts the filter on this thread, and sets nothing else: no_new_privs is a layer of its own.
bool install_filter(const Filter& filter);

/// The calls that a filter refuses whatever their arguments.
CallSet refused_by(const Filter& filter);

using Arguments = std::array<std::uint64_t, 6>;
bool is_refused(const Filter& filter, const Call& call, const Arguments& arguments);

/// A filter that was read from a thread.
struct SeenFilter {
    Filter program;
    CallSet refused;
};
using SeenFilters = std::vector<std::shared_ptr<const SeenFilter>>;

/// The calls that any of them refuses whatever their arguments.
CallSet refused_by_any(const SeenFilters& filters);
/// The calls that any of them refuses for some arguments, or for all.
CallSet guarded_by_any(const SeenFilters& filters);

std::string bytes_of(const Filter& filter);
Filter filter_from(std::string_view bytes);

} // namespace stackrig
