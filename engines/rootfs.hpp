#pragma once

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/journal.hpp"

namespace stackrig {

/// Why no root file system can be made here, with the fix.
Expected<> can_make_rootfs();

/// Makes a root file system in a new folder, from the host's busybox and its libraries.
void make_rootfs(const fs::path& folder, const std::string& program = "busybox");

/// Engines make the mount points that a root lacks, and leave them. So the rig makes them first,
/// and the journal removes them.
void lend_mount_points(const fs::path& rootfs, Journal& journal);

/// Why no kernel for a microVM can be made here, with the fix.
Expected<> can_make_kernel();

/// Unpacks the ELF kernel from one that is installed on this host.
void make_kernel(const fs::path& file);

/// Packs a folder as an initramfs.
void pack_initramfs(const fs::path& folder, const fs::path& file);

/// Makes an initramfs that is `base` and an init, which runs `script` on the console and then ends
/// the machine.
void make_initramfs(const fs::path& base, const std::string& script, const fs::path& file);

} // namespace stackrig
