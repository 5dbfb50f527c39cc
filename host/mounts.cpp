#include "host/mounts.hpp"

#include "host/error.hpp"
#include "probe/host_paths.hpp"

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

std::vector<fs::path> mounts_under(const fs::path& path) {
    std::vector<fs::path> points;
    for (const Mount& mount : current_mounts()) {
        if ((mount.point / "").native().starts_with((path / "").native())) {
            points.push_back(mount.point);
        }
    }
    std::ranges::reverse(points);
    return points;
}

bool is_within(const fs::path& path, const fs::path& folder) {
    return std::ranges::mismatch(folder, path).in1 == folder.end();
}

bool is_usual(const fs::path& path) {
    static const Strings devices = split("/dev/console /dev/full /dev/null /dev/pts /dev/random "
                                         "/dev/shm /dev/tty /dev/urandom /dev/zero");
    return std::ranges::any_of(devices, [&](const auto& each) { return is_within(path, each); }) ||
           path.native().starts_with("/sys/fs/cgroup/") ||
           contains(path.native(), "/.local/share/containers/storage/") ||
           contains(path.native(), "/.local/share/docker/");
}

bool gives_power(const fs::path& path, bool read_only) {
    static const Strings secret_trees = split(join(probe::secret_trees, " "));
    static const Strings trusted_trees = split(join(probe::trusted_trees, " "));
    static const Strings engine_stores = split(probe::engine_stores);
    const auto is_shown = [&](const std::string& each) { return is_within(each, path); };
    const auto overlaps = [&](const std::string& each) {
        return is_shown(each) || is_within(path, each);
    };
    if (is_usual(path) || (read_only && is_within(path, "/sys"))) {
        return false;
    }
    return std::ranges::any_of(secret_trees, overlaps) ||
           std::ranges::any_of(engine_stores, is_shown) ||
           (path.extension() == ".sock" && is_within(path, "/run/user")) ||
           (!read_only && std::ranges::any_of(trusted_trees, overlaps));
}

} // namespace

std::vector<Mount> parse_mountinfo(std::string_view text) {
    std::vector<Mount> mounts;
    for (const std::string& line : split(text, "\n")) {
        const Strings fields = split(line, " ");
        const auto dash = std::ranges::find(fields, "-");
        if (dash - fields.begin() >= 6 && fields.end() - dash >= 3) {
            mounts.push_back({.root = unescape(fields[3]),
                              .point = unescape(fields[4]),
                              .type = *(dash + 1),
                              .options = split(fields.back(), ","),
                              .device = fields[2],
                              .read_only = has(split(fields[5], ","), "ro")});
        }
    }
    return mounts;
}

std::vector<Mount> current_mounts() {
    return parse_mountinfo(read_or_empty("/proc/self/mountinfo"));
}

void remove_tree(const fs::path& path) {
    if (!is_present(path)) {
        return;
    }
    const fs::path real = fs::canonical(path.parent_path()) / path.filename();
    if (const auto points = mounts_under(real); !points.empty()) {
        for (const fs::path& point : points) {
            umount2(point.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
        }
        if (const auto left = mounts_under(real); !left.empty()) {
            throw Error("cannot unmount " + left.front().string());
        }
    }
    std::error_code error;
    fs::remove_all(real, error);
    if (error) {
        throw_errno("remove " + real.string(), error.value());
    }
}

Strings privileged_mounts(const std::vector<Mount>& sandbox, const std::vector<Mount>& host) {
    Strings found;
    for (const Mount& mount : sandbox) {
        // A sysfs of the sandbox's own still sets the host's kernel.
        if (mount.type == "sysfs" && mount.root == "/" && !mount.read_only) {
            add_once(found, std::string("/sys"));
        }
        for (const Mount& source : host) {
            if (source.device != mount.device || !is_within(mount.root, source.root)) {
                continue;
            }
            const fs::path below = mount.root.lexically_relative(source.root);
            const fs::path path = below == "." ? source.point : source.point / below;
            if (gives_power(path, mount.read_only)) {
                // A socket or a device works through a read-only mount too.
                const bool is_safer =
                    mount.read_only && path.extension() != ".sock" && !is_within(path, "/dev");
                add_once(found, printable(path.string()).append(is_safer ? read_only_mark : ""));
            }
        }
    }
    std::ranges::sort(found);
    return found;
}

MountGuards mount_guards(const std::vector<Mount>& sandbox) {
    const std::string cgroups = "/sys/fs/cgroup";
    std::map<std::string, Strings MountGuards::*> lists;
    for (const Mount& mount : sandbox) {
        const std::string point = printable(mount.point.string());
        const bool is_the_kernels =
            is_within(mount.point, "/proc") || is_within(mount.point, "/sys");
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
        } else if (point == "/" || (is_the_kernels && !is_within(mount.point, cgroups))) {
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
        if (!is_within(mount.point, "/tmp") && !is_within(mount.point, "/var")) {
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
