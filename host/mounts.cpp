#include "host/mounts.hpp"

#include "host/error.hpp"

#include <algorithm>
#include <map>
#include <sys/mount.h>

namespace stackrig {
namespace {

std::string unescape(std::string text) {
    for (const auto& [code, letter] :
         {std::pair{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}}) {
        text = replace_all(text, code, letter);
    }
    return text;
}

/// The latest comes first.
std::vector<Mount> mounts_under(const fs::path& path) {
    std::vector<Mount> mounts = filtered(current_mounts(), [&](const Mount& mount) {
        return is_within(mount.point.native(), path.native());
    });
    std::ranges::reverse(mounts);
    return mounts;
}

} // namespace

bool is_within(std::string_view path, std::string_view folder) {
    return !path.empty() && path.starts_with(folder) &&
           (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

std::string rebased(const std::string& path, const std::string& from, const std::string& to) {
    const std::string rest = path == from ? "" : path.substr(from == "/" ? 0 : from.size());
    return to == "/" && !rest.empty() ? rest : to + rest;
}

const MountView* view_showing(const std::string& path, const std::vector<MountView>& views) {
    // Each comes before those within it.
    const auto found =
        std::ranges::find_if(views.rbegin(), views.rend(), [&](const MountView& view) {
            return !view.point.empty() && is_within(path, view.point);
        });
    return found == views.rend() ? nullptr : &*found;
}

const MountView* view_below(const MountView& view, const std::vector<MountView>& views) {
    return view.point.size() <= 1 ? nullptr
                                  : view_showing(fs::path(view.point).parent_path(), views);
}

std::vector<Mount> parse_mountinfo(std::string_view text) {
    std::vector<Mount> mounts;
    for (const std::string& line : split(text, "\n")) {
        const Strings fields = split(line, " ");
        const auto dash = std::ranges::find(fields, "-");
        if (dash - fields.begin() >= 6 && fields.end() - dash >= 3) {
            Strings guards;
            for (const std::string& option : split(fields[5] + "," + fields.back(), ",")) {
                const std::string name = option.substr(0, option.find('='));
                if (has(std::array{"ro", "nosuid", "nodev", "noexec", "nosymfollow"}, name) ||
                    (dash[1] == "proc" && (name == "hidepid" || name == "subset")) ||
                    (dash[1] == "devpts" && name == "mode" && option.ends_with('0'))) {
                    add_once(guards, name);
                }
            }
            const auto group = [&](std::string_view tag) {
                const auto found = std::find_if(fields.begin() + 6, dash, [&](const auto& each) {
                    return each.starts_with(tag);
                });
                return found == dash ? "" : found->substr(tag.size());
            };
            mounts.push_back({.root = unescape(fields[3]),
                              .point = unescape(fields[4]),
                              .type = *(dash + 1),
                              .options = split(fields.back(), ","),
                              .device = fields[2],
                              .read_only = has(split(fields[5], ","), "ro"),
                              .guards = guards,
                              .id = parse_number<int>(fields[0]).value_or(0),
                              .parent = parse_number<int>(fields[1]).value_or(0),
                              .shared = group("shared:"),
                              .master = group("master:")});
        }
    }
    return mounts;
}

std::vector<Mount> current_mounts() {
    return parse_mountinfo(read_or_empty("/proc/self/mountinfo"));
}

std::set<fs::path> mounts_below(const fs::path& folder) {
    // Any kind that is not known here may hold someone's files.
    static const Strings of_the_kernel =
        split("autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts efivarfs fusectl "
              "mqueue nfsd nsfs proc pstore rpc_pipefs securityfs selinuxfs sysfs tracefs");
    std::error_code absent;
    const fs::path real = fs::canonical(folder, absent);
    std::set<fs::path> points;
    for (const Mount& mount : absent ? std::vector<Mount>{} : mounts_under(real)) {
        // A later mount may have covered its point.
        if (mount.point != real && !has(of_the_kernel, mount.type) && is_present(mount.point)) {
            points.insert(folder / mount.point.lexically_relative(real));
        }
    }
    return points;
}

void remove_tree(const fs::path& path) {
    if (!is_present(path)) {
        return;
    }
    const fs::path real = fs::canonical(path.parent_path()) / path.filename();
    if (const auto mounts = mounts_under(real); !mounts.empty()) {
        for (const Mount& mount : mounts) {
            umount2(mount.point.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
        }
        if (const auto left = mounts_under(real); !left.empty()) {
            throw Error("cannot unmount " + left.front().point.string());
        }
    }
    std::error_code error;
    fs::remove_all(real, error);
    if (error) {
        throw_errno("remove " + real.string(), error.value());
    }
}

MountGuards mount_guards(const std::vector<Mount>& sandbox) {
    const std::string cgroups = "/sys/fs/cgroup";
    std::map<std::string, Strings MountGuards::*> lists;
    for (const Mount& mount : sandbox) {
        const std::string point = printable(mount.point.string());
        const bool is_the_kernels =
            is_within(mount.point.native(), "/proc") || is_within(mount.point.native(), "/sys");
        const auto access = mount.read_only ? &MountGuards::read_only : &MountGuards::writable;
        // A /proc of PIDs has none of the files that are guarded.
        if (has(mount.options, "subset=pid")) {
            continue;
        }
        if (mount.type.starts_with("cgroup")) {
            // The hierarchies count as one, since their paths may hold a cgroup's name.
            if (const auto [entry, fresh] = lists.try_emplace(cgroups, access); !mount.read_only) {
                entry->second = access;
            }
        } else if (point == "/" || (is_the_kernels && !is_within(mount.point.native(), cgroups))) {
            // The last mount on a path is the one that shows.
            lists[point] =
                is_the_kernels && mount.type.ends_with("tmpfs") ? &MountGuards::masked : access;
        } else if ((mount.type == "proc" || mount.type == "sysfs") && mount.root == "/") {
            lists[point] = &MountGuards::elsewhere;
        }
    }
    MountGuards guards;
    for (const auto& [path, list] : lists) {
        (guards.*list).push_back(path);
    }
    return guards;
}

std::size_t mounts_digest(const std::vector<Mount>& sandbox) {
    std::string all;
    for (const Mount& mount : sandbox) {
        if (!is_within(mount.point.native(), "/tmp") && !is_within(mount.point.native(), "/var")) {
            all += mount.point.string() + " " + mount.type + (mount.read_only ? " ro\n" : " rw\n");
        }
    }
    return std::hash<std::string>{}(all);
}

std::size_t whole_digest(const std::vector<Mount>& sandbox) {
    std::string all = join(mapped(sandbox,
                                  [](const Mount& each) {
                                      return each.root.string() + each.point.string() + each.type +
                                             (each.read_only ? "!" : "\n");
                                  }),
                           "");
    std::erase_if(all, [](unsigned char each) { return std::isxdigit(each) != 0; });
    return std::hash<std::string>{}(all);
}

Strings unguarded_paths(const MountGuards& before, const MountGuards& after, bool as_host_root) {
    // Empty if no mount of the kernel's shows the path.
    const auto mount_showing = [&](fs::path path) {
        for (; path.has_relative_path(); path = path.parent_path()) {
            if (has(after.masked, path.native())) {
                break;
            }
            if (has(after.read_only, path.native()) || has(after.writable, path.native())) {
                return path.native();
            }
        }
        return std::string();
    };
    Strings paths;
    for (const std::string& path : before.read_only) {
        if (path == "/" ? has(after.writable, path)
                        : as_host_root && has(after.writable, mount_showing(path))) {
            paths.push_back(path);
        }
    }
    // A mask on all of /proc or /sys is no more than the absence of that mount.
    std::ranges::copy_if(before.masked, std::back_inserter(paths), [&](const fs::path& path) {
        return path.parent_path() != "/" && !mount_showing(path).empty();
    });
    const bool had_guards =
        !before.masked.empty() || before.read_only.size() > (has(before.read_only, "/") ? 1U : 0U);
    if (had_guards && after.elsewhere.size() > before.elsewhere.size()) {
        append(paths, after.elsewhere);
    }
    return paths;
}

Strings points_mounted(const std::vector<Mount>& sandbox, bool writable) {
    std::map<std::string, bool> shown;
    for (const Mount& mount : sandbox) {
        shown[printable(mount.point.string())] = !mount.read_only;
    }
    Strings points;
    for (const auto& [point, can_write] : shown) {
        if (can_write == writable) {
            points.push_back(point);
        }
    }
    return points;
}

} // namespace stackrig
