#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

struct Mount {
    /// The folder of the file system that shows at `point`.
    fs::path root;
    fs::path point;
    std::string type;
    Strings options;
    /// MAJOR:MINOR, which all mounts of one file system share.
    std::string device = {};
    bool read_only = false;
};

std::vector<Mount> parse_mountinfo(std::string_view text);
std::vector<Mount> current_mounts();

/// Removes a folder. What is mounted beneath it is unmounted first, and never emptied.
void remove_tree(const fs::path& path);

/// The host's paths that are mounted in a sandbox and give power over the host, such as its root or
/// a daemon's socket. One that cannot be written ends in " (read-only)". It reads the two tables
/// alone, so no file system of the sandbox's is asked anything.
Strings privileged_mounts(const std::vector<Mount>& sandbox, const std::vector<Mount>& host);

/// How a sandbox's root, and what is in its /proc and /sys, are mounted.
struct MountGuards {
    Strings masked;
    Strings read_only;
    Strings writable;
    /// Where a proc or a sysfs is mounted once more, with none of those guards.
    Strings elsewhere;
    bool operator==(const MountGuards&) const = default;
};

MountGuards mount_guards(const std::vector<Mount>& sandbox);

/// The same for two tables that mount the same kinds of file system on the same paths, in the same
/// way. It leaves out /tmp and /var, where paths differ from one sandbox to the next.
std::size_t mounts_digest(const std::vector<Mount>& sandbox);
/// That of every mount with its source. Hexadecimal digits do not count, since IDs are made of
/// them.
std::size_t whole_digest(const std::vector<Mount>& sandbox);

/// The paths that were masked and now show, or were read-only and can now be written. In /proc and
/// /sys only host root may write, so sandboxes leave those mounts out for any other user.
Strings unguarded_paths(const MountGuards& before, const MountGuards& after, bool as_host_root);

/// The mount points that can be written, or else those that cannot.
Strings points_mounted(const std::vector<Mount>& sandbox, bool writable);

inline constexpr std::string_view read_only_mark = " (read-only)";

} // namespace stackrig
