#include "host/cgroups.hpp"

#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/bpf.h>
#include <memory>
#include <sys/stat.h>
#include <sys/syscall.h>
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

int call_bpf(bpf_cmd command, bpf_attr& attributes) {
    return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

std::string tag_of_program(std::uint32_t id) {
    bpf_attr by_id{};
    by_id.prog_id = id;
    const Fd program(call_bpf(BPF_PROG_GET_FD_BY_ID, by_id));
    bpf_prog_info info{};
    bpf_attr query{};
    query.info = {.bpf_fd = static_cast<std::uint32_t>(program.get()),
                  .info_len = sizeof info,
                  .info = std::bit_cast<std::uintptr_t>(&info)};
    return call_bpf(BPF_OBJ_GET_INFO_BY_FD, query) == 0
               ? fmt::format("program {:016x}", std::bit_cast<std::uint64_t>(info.tag))
               : "program " + std::to_string(id);
}

Strings programs_on(const fs::path& cgroup) {
    const Fd folder(open(cgroup.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    std::array<std::uint32_t, 64> ids{};
    bpf_attr query{};
    query.query.target_fd = static_cast<std::uint32_t>(folder.get());
    query.query.attach_type = BPF_CGROUP_DEVICE;
    query.query.query_flags = BPF_F_QUERY_EFFECTIVE;
    query.query.prog_ids = std::bit_cast<std::uintptr_t>(ids.data());
    query.query.prog_cnt = ids.size();
    Strings tags;
    if (call_bpf(BPF_PROG_QUERY, query) == 0) {
        std::transform(ids.begin(), ids.begin() + query.query.prog_cnt, std::back_inserter(tags),
                       tag_of_program);
    }
    return tags;
}

} // namespace

const std::optional<PidsHierarchy>& PidsHierarchy::of_host() {
    static const std::optional<PidsHierarchy> hierarchy = find_pids_hierarchy();
    return hierarchy;
}

std::optional<fs::path> PidsHierarchy::folder_of(std::string_view membership) const {
    for (const std::string& line : split(membership, "\n")) {
        const auto first = line.find(':');
        const auto second = line.find(':', first + 1);
        const Strings controllers = split(line.substr(first + 1, second - first - 1), ",");
        if (second == std::string::npos ||
            (unified_ ? !line.starts_with("0:") : !has(controllers, "pids"))) {
            continue;
        }
        const fs::path inside = fs::path(line.substr(second + 1)).lexically_relative(mount_.root);
        if (inside.empty() || *inside.begin() == "..") {
            return std::nullopt;
        }
        return inside == "." ? mount_.point : mount_.point / inside;
    }
    return std::nullopt;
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

Strings device_rules_of(const Process& process) {
    static const std::vector<Mount> mounts = current_mounts();
    Strings rules;
    for (const std::string& line : split(process.read("cgroup"), "\n")) {
        const bool is_unified = line.starts_with("0::");
        const auto mount = std::ranges::find_if(mounts, [&](const Mount& each) {
            return is_unified ? each.type == "cgroup2"
                              : each.type == "cgroup" && has(each.options, "devices");
        });
        if (mount != mounts.end() && (is_unified || contains(line, ":devices:"))) {
            const fs::path cgroup = mount->point / line.substr(line.find(":/") + 2);
            append(rules, is_unified ? programs_on(cgroup)
                                     : split(read_or_empty(cgroup / "devices.list"), "\n"));
        }
    }
    std::ranges::sort(rules);
    return rules;
}

} // namespace stackrig
