#pragma once

#include "host/mounts.hpp"

#include <chrono>
#include <map>
#include <sys/stat.h>

// A sandbox's mounts, as what they show of the host.
namespace stackrig {

/// What tells the things that were made for a sandbox from the host's own.
struct MadeFor {
    /// The text of its /proc/PID/cgroup, whose names and IDs an engine's directories bear too.
    std::string cgroups;
    std::chrono::system_clock::time_point since;
};

bool is_made_for(const std::string& path, const MadeFor& made);
/// Every sandbox has these files, and a mask is one of them or one of systemd's.
bool shows_nothing(const std::string& path);
/// With "*" for each ID in it, such as a container's or a pod's.
std::string without_ids(const std::string& path);
/// It follows no last link, and asks no file server, which a sandbox could keep from answering.
struct statx status_of(const std::string& path);
/// No option of a mount keeps a process from using a socket or a device.
bool works_when_read_only(const std::string& path);
/// What a view has as its source, for a bind of this path. That may lie behind a link or a mount.
std::string source_on_host(const std::filesystem::path& path);

/// Leaves out the mounts that say no more than the one below them, and the kernel's own, which
/// `mount_guards` gives. For a sandbox within a container, `container` is the /proc folder of one
/// of the container's processes, and its files count as the host's, under `container_root`.
std::vector<MountView> mount_views(const std::vector<Mount>& sandbox, const MadeFor& made,
                                   const std::filesystem::path& container = {});

/// By their points, the host's paths behind a sandbox's mounts, whether a later mount covers them
/// or not. An image that an engine has put together is left out.
using BoundPaths = std::multimap<std::string, std::string>;
BoundPaths bound_paths(const std::vector<Mount>& sandbox);

/// Whether its /dev has a node of the host's whose owner could change its mode.
bool binds_hosts_nodes(const std::vector<Mount>& sandbox);

/// The most that each tmpfs of a sandbox's own may hold, as "POINT:size" in KiB and as
/// "POINT:nr_inodes". It is empty for the default, and for no limit.
using TmpfsSizes = std::map<std::string, std::string>;
TmpfsSizes tmpfs_sizes(const std::vector<Mount>& sandbox, const MadeFor& made);

/// Whether a mount of the host's path shows its secrets, or a way to control it. The files of a
/// `project` do not, though it may lie in /opt, and nor does an ordinary folder of a home that it
/// names.
bool gives_power(const std::string& path, bool read_only,
                 const std::filesystem::path& project = {});

/// Those of a sandbox's views that give power over the host, such as its root or a socket. One that
/// cannot be written ends in " (read-only)".
Strings privileged_mounts(const std::vector<MountView>& views);

} // namespace stackrig
