#include "host/cgroups.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <dirent.h>
#include <memory>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

const std::vector<Mount>& cgroup_mounts() {
    static const std::vector<Mount> mounts = [] {
        std::vector<Mount> all = current_mounts();
        std::erase_if(all, [](const Mount& mount) {
            return !mount.type.starts_with("cgroup") ||
                   !mount.point.native().starts_with("/sys/fs/cgroup");
        });
        return all;
    }();
    return mounts;
}

std::optional<PidsHierarchy> find_pids_hierarchy() {
    for (const Mount& mount : cgroup_mounts()) {
        const bool unified = mount.type == "cgroup2";
        const Strings controllers =
            unified ? split(read_or_empty(mount.point / "cgroup.controllers")) : mount.options;
        if (has(controllers, "pids")) {
            return PidsHierarchy(mount, unified);
        }
    }
    return std::nullopt;
}

// This runs after every launch, so it uses readdir's file types and builds no paths for files.
void collect(const std::string& folder, std::string_view name, std::vector<fs::path>& found) {
    struct stat info{};
    // A folder with two links has no subfolders.
    if (stat(folder.c_str(), &info) == 0 && info.st_nlink != 2) {
        const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
        while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
            const std::string_view child = entry->d_name;
            if (entry->d_type == DT_DIR && child != "." && child != "..") {
                collect(folder + "/" + entry->d_name, name, found);
            }
        }
    }
    if (contains(folder, name)) {
        found.emplace_back(folder);
    }
}

/// The folder in a hierarchy that a process's line for it names.
std::optional<fs::path> folder_in(const Mount& mount, std::string_view membership,
                                  const std::string& controller) {
    for (const std::string& line : split(membership, "\n")) {
        const auto first = line.find(':');
        const auto second = line.find(':', first + 1);
        const Strings controllers = split(line.substr(first + 1, second - first - 1), ",");
        if (second == std::string::npos ||
            (controller.empty() ? !line.starts_with("0:") : !has(controllers, controller))) {
            continue;
        }
        const fs::path inside = fs::path(line.substr(second + 1)).lexically_relative(mount.root);
        if (inside.empty() || *inside.begin() == "..") {
            return std::nullopt;
        }
        return inside == "." ? mount.point : mount.point / inside;
    }
    return std::nullopt;
}

} // namespace

const std::optional<PidsHierarchy>& PidsHierarchy::of_host() {
    static const std::optional<PidsHierarchy> hierarchy = find_pids_hierarchy();
    return hierarchy;
}

std::optional<fs::path> PidsHierarchy::folder_of(std::string_view membership) const {
    return folder_in(mount_, membership, unified_ ? "" : "pids");
}

std::optional<PidsHierarchy::Limit> PidsHierarchy::limit_on(fs::path folder) const {
    std::optional<Limit> least;
    for (; folder.native().starts_with(mount_.point.native()); folder = folder.parent_path()) {
        const auto number = [&](const char* file) {
            return parse_number<std::uint64_t>(read_setting(folder / file));
        };
        if (const auto max = number("pids.max"); max && (!least || *max < least->max)) {
            const auto peak = number("pids.peak");
            least = Limit{.max = *max,
                          .cgroup = "/" / folder.lexically_relative(mount_.point),
                          .peak = (peak ? peak : number("pids.current")).value_or(0)};
        }
    }
    return least;
}

fs::path PidsHierarchy::create(const std::string& name, std::uint64_t max) const {
    // On v2, a cgroup that holds processes, as the rig's does, may not give controllers to
    // children.
    const fs::path parent =
        unified_ ? mount_.point
                 : folder_of(read_or_empty("/proc/self/cgroup")).value_or(mount_.point);
    fs::path folder = parent / name;
    if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST) {
        throw_errno("make the cgroup " + folder.string());
    }
    if (!write_setting(folder / "pids.max", std::to_string(max))) {
        throw_errno("set pids.max; is the pids controller in " +
                    (parent / "cgroup.subtree_control").string() + "?");
    }
    return folder;
}

std::string cgroup_layout() {
    const auto any = [](const char* type) {
        return std::ranges::count(cgroup_mounts(), type, &Mount::type) > 0;
    };
    if (any("cgroup")) {
        return any("cgroup2") ? "hybrid" : "v1";
    }
    return any("cgroup2") ? "v2" : "none";
}

std::vector<fs::path> cgroups_named(std::string_view name) {
    std::vector<fs::path> found;
    for (const Mount& mount : cgroup_mounts()) {
        collect(mount.point, name, found);
    }
    return found;
}

std::optional<fs::path> cgroup_folder(std::string_view membership, const std::string& controller) {
    const Mount* mount = first_that(cgroup_mounts(), [&](const Mount& each) {
        return controller.empty() ? each.type == "cgroup2" : has(each.options, controller);
    });
    return mount == nullptr ? std::nullopt : folder_in(*mount, membership, controller);
}

} // namespace stackrig
