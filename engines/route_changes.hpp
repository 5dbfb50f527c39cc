#pragma once

#include "host/expected.hpp"
#include "host/fd.hpp"
#include "host/service_manager.hpp"

namespace stackrig {

/// A file that a route needs, and what it must hold.
struct FileContent {
    fs::path path;
    std::string content;
    /// What is new in it. The content is never shown: a daemon's config may hold passwords.
    std::string summary = {};
};

/// What routes add to the command of a launch.
struct Options {
    Strings prefix;
    Strings flags;
    std::vector<FileContent> files;
};

/// A value for pids.max, on a cgroup that systemd does not manage.
struct CgroupLimit {
    fs::path folder;
    std::uint64_t max;
};

/// What a stack's host-wide routes would do to the host. Working it out changes nothing.
struct HostChange {
    std::vector<FileContent> files;
    std::vector<CgroupLimit> limits;
    /// Folders that a daemon will make for itself.
    std::vector<fs::path> new_folders;
    /// A command that must pass, once the files are written, before anything restarts.
    Strings validate;
    /// If so, a daemon that does not come back has refused the edit, and no policy has broken it.
    bool edits_daemon_config = false;
    bool reloads_units = false;
    Strings restarts;
    /// The units whose tasks it limits.
    Strings limited;
    /// Why it must not be tried.
    Expected<> allowed;
};

/// What a route may consult to work out its change.
struct HostView {
    ServiceManager& services;
    /// Where profiles go.
    fs::path folder;
};

/// A line for each edit, command and restart.
Strings describe(const HostChange& change);

/// The change as files in `folder`: profiles whole, and of each edited file what is new in it.
std::vector<FileContent> files_to_merge(const HostChange& change, const fs::path& folder);

/// A daemon's config, or nothing if it has none. Throws InputError if it is read-only.
std::optional<std::string> read_editable(const fs::path& file);

} // namespace stackrig
