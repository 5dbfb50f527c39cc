#pragma once

#include "layers/syscalls.hpp"

#include <linux/filter.h>

namespace stackrig {

/// A seccomp filter, in classic BPF.
using Filter = std::vector<sock_filter>;

/// For every architecture that this host runs, so that a 32-bit call is no way round it.
Filter compile_filter(const SeccompRule& rule);

/// Puts the filter on this thread, and sets nothing else: no_new_privs is a layer of its own.
bool install_filter(const Filter& filter);

/// The calls that a filter refuses whatever their arguments.
CallSet refused_by(const Filter& filter);

std::string bytes_of(const Filter& filter);
Filter filter_from(std::string_view bytes);

} // namespace stackrig
