#pragma once

#include "host/expected.hpp"
#include "host/journal.hpp"

namespace stackrig {

/// Why no root file system can be made here, with the fix.
Expected<> can_make_rootfs();

/// Makes a root file system in a new folder, from the host's busybox and its libraries.
void make_rootfs(const fs::path& folder, const std::string& program = "busybox");

/// Engines make the mount points that a root lacks, and leave them. So the rig makes them first,
/// and the journal removes them.
void lend_mount_points(const fs::path& rootfs, Journal& journal);

} // namespace stackrig
