#pragma once

#include "host/mounts.hpp"
#include "host/process.hpp"

#include <cstdint>

namespace stackrig {

/// The cgroup hierarchy that has the pids controller, on v1, hybrid or v2.
class PidsHierarchy {
public:
    PidsHierarchy(Mount mount, bool unified) : mount_(std::move(mount)), unified_(unified) {}

    /// This host's, or nothing if it has none.
    static const std::optional<PidsHierarchy>& of_host();

    [[nodiscard]] const fs::path& top() const { return mount_.point; }
    /// The folder of the cgroup that `membership`, the text of /proc/PID/cgroup, names.
    [[nodiscard]] std::optional<fs::path> folder_of(std::string_view membership) const;

    struct Limit {
        std::uint64_t max;
        fs::path cgroup;
        /// The most tasks that it has held; before Linux 6.1, those that it holds now.
        std::uint64_t peak;
    };
    /// The least pids.max of `folder` and its ancestors.
    [[nodiscard]] std::optional<Limit> limit_on(fs::path folder) const;

    /// Makes a cgroup with a limit, and returns its folder.
    [[nodiscard]] fs::path create(const std::string& name, std::uint64_t max) const;

private:
    Mount mount_;
    bool unified_;
};

/// "v1", "hybrid", "v2" or "none".
std::string cgroup_layout();

/// Every cgroup, in any hierarchy, whose path holds `name`. Children come before their parents.
std::vector<fs::path> cgroups_named(std::string_view name);

/// The folder of a process's cgroup in a controller's v1 hierarchy, or for none in the unified one.
/// Nothing if the host has no such hierarchy.
std::optional<fs::path> cgroup_folder(std::string_view membership, const std::string& controller);

} // namespace stackrig
