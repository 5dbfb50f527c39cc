#pragma once

#include "host/mounts.hpp"

#include <chrono>

// A sandbox's mounts and descriptors, as what they show of the host.
namespace stackrig {

/// What tells the things that were made for a sandbox from the host's own.
struct MadeFor {
    /// The text of its /proc/PID/cgroup, whose names and IDs an engine's directories bear too.
    std::string cgroups;
    std::chrono::system_clock::time_point since;
};

/// Leaves out the mounts that say no more than the one below them, and the kernel's own, which
/// `mount_guards` gives.
std::vector<MountView> mount_views(const std::vector<Mount>& sandbox, const MadeFor& made);

/// Adds those descriptors of a process that lead to files of the host's, by none of its own mounts.
/// Returns the host's namespaces that the others belong to.
Strings add_descriptors(const fs::path& process, const std::vector<Mount>& sandbox,
                        const MadeFor& made, std::vector<MountView>& views);

/// Those of a sandbox's views that give power over the host, such as its root or a socket. One that
/// cannot be written ends in " (read-only)".
Strings privileged_mounts(const std::vector<MountView>& views);

} // namespace stackrig
