#pragma once

#include "host/mounts.hpp"

namespace stackrig {

/// The host's paths that are mounted in a sandbox and give power over the host, such as its root or
/// a daemon's socket. One that cannot be written ends in " (read-only)". It reads the two tables
/// alone, so no file system of the sandbox's is asked anything.
Strings privileged_mounts(const std::vector<Mount>& sandbox, const std::vector<Mount>& host);

/// Of the root, and of the paths in /proc and /sys: those that are read-only or masked.
Strings guarded_paths(const std::vector<Mount>& sandbox);

inline constexpr std::string_view read_only_mark = " (read-only)";

} // namespace stackrig
