#pragma once

#include "host/mount_views.hpp"

namespace stackrig {

/// What a process holds open of the host's, its working directory included.
struct Descriptors {
    /// Those that none of its own mounts leads to.
    std::vector<MountView> beyond_mounts;
    /// The namespaces that it has left.
    Strings namespaces;
    /// Of those that outlast an exec, each kind that has no path, and the files that not every user
    /// may open so.
    Strings guarded;
};

/// `mounts` is missing if the process has the rig's.
Descriptors read_descriptors(const fs::path& process,
                             const std::optional<std::vector<Mount>>& mounts, const MadeFor& made);

} // namespace stackrig
