#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

#include <set>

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
    /// The options that take something away, such as "ro", "noexec" and "hidepid".
    Strings guards = {};
    int id = 0;
    int parent = 0;
    /// The peer group that it exchanges new mounts with, and the one that it only gets them from.
    std::string shared = {};
    std::string master = {};
};

bool is_within(std::string_view path, std::string_view folder);
/// A path within `from`, as it is under `to`.
std::string rebased(const std::string& path, const std::string& from, const std::string& to);

/// What a mount or a descriptor shows to a process.
struct MountView {
    /// Empty for a descriptor.
    std::string point;
    /// The host's path, with the host's mounts below it. Empty for what is the sandbox's own.
    std::string source;
    /// Those that the host's own mount lacks.
    Strings guards;

    bool operator==(const MountView&) const = default;
};

/// It stands among the guards of a sandbox's own tmpfs, in which a further mount covers nothing.
inline constexpr const char* began_empty = "began-empty";
/// This one says that the host has no mount of the file system, so none can pass between the two.
inline constexpr const char* off_host = "off-host";

/// What the source of a view starts with, if it is a path of the container around a sandbox.
inline constexpr const char* container_root = "/[container]";

/// The view that a path is in, and the one that a view covers. Null if there is none.
const MountView* view_showing(const std::string& path, const std::vector<MountView>& views);
const MountView* view_below(const MountView& view, const std::vector<MountView>& views);

std::vector<Mount> parse_mountinfo(std::string_view text);
std::vector<Mount> current_mounts();

/// The points of the mounts with files that lie below a folder, each before those within it.
std::set<fs::path> mounts_below(const fs::path& folder);

/// Removes a folder. What is mounted beneath it is unmounted first, and never emptied.
void remove_tree(const fs::path& path);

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
