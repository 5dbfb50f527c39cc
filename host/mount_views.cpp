#include "host/mount_views.hpp"

#include "host/journal.hpp"
#include "host/process.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <map>
#include <poll.h>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// The host's mounts by their file system. Of several, the one that shows most comes first.
const std::multimap<std::string, Mount>& host_mounts() {
    static std::multimap<std::string, Mount> by_device;
    static std::pair<pid_t, Fd> table;
    // The kernel says when the table has changed, but only to one reader of a descriptor.
    pollfd changed{.fd = table.second.get(), .events = POLLPRI, .revents = 0};
    if (table.first != getpid() || poll(&changed, 1, 0) != 0) {
        table = {getpid(), Fd(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC))};
        std::vector<Mount> all = current_mounts();
        std::ranges::stable_sort(all, {}, [](const Mount& each) {
            return std::pair(each.root.native().size(), each.point.native().size());
        });
        by_device.clear();
        for (const Mount& each : all) {
            by_device.emplace(each.device, each);
        }
    }
    return by_device;
}

const Mount* host_mount_of(const Mount& mount) {
    for (auto [at, end] = host_mounts().equal_range(mount.device); at != end; ++at) {
        if (is_within(mount.root.native(), at->second.root.native())) {
            return &at->second;
        }
    }
    return nullptr;
}

/// The path that a mount shows, as it is named under a wider mount of the same file system.
std::string path_under(const Mount& wider, const Mount& mount) {
    return rebased(mount.root, wider.root, wider.point);
}

/// The host's mount that a path is in, of those of its file system.
const Mount& host_mount_at(const std::string& path, const Mount& widest) {
    const Mount* nearest = &widest;
    for (auto [at, end] = host_mounts().equal_range(widest.device); at != end; ++at) {
        const std::string& point = at->second.point;
        if (is_within(path, point) && point.size() > nearest->point.native().size()) {
            nearest = &at->second;
        }
    }
    return *nearest;
}

/// The mount that a bind of the host's path would be.
Mount as_mount_of_host(const std::string& path) {
    Mount nearest;
    for (const auto& [device, host] : host_mounts()) {
        if (is_within(path, host.point.native()) &&
            host.point.native().size() > nearest.point.native().size()) {
            nearest = host;
        }
    }
    nearest.root = rebased(path, nearest.point, nearest.root);
    return nearest;
}

constexpr const char* id_letters = "0123456789abcdef-_";

/// To hide a program, the rig lays an overlay on its directory, for which that overlay stands.
Mount uncovered(Mount mount) {
    const std::string* lower = first_that(
        mount.options, [](const std::string& each) { return each.starts_with("lowerdir="); });
    const auto is_the_rigs = [](const std::string& option) {
        return option.starts_with("upperdir=" + (state_directory() / "").string());
    };
    if (lower == nullptr || std::ranges::none_of(mount.options, is_the_rigs) ||
        host_mount_of(mount) != nullptr) {
        return mount;
    }
    const Mount below =
        as_mount_of_host(rebased(mount.root, "/", lower->substr(lower->find('=') + 1)));
    std::tie(mount.device, mount.type, mount.root) = std::tie(below.device, below.type, below.root);
    return mount;
}

bool is_id(std::string_view run) {
    constexpr std::size_t shortest = 12;
    return run.size() >= shortest && run.find_first_of("0123456789") != std::string::npos;
}

/// Calls `change` on each ID in a path, such as a container's or a pod's.
template <typename Change>
std::string with_ids(const std::string& path, const Change& change) {
    std::string result;
    for (std::size_t at = 0; at < path.size();) {
        const std::size_t end =
            std::max(at + 1, std::min(path.find_first_not_of(id_letters, at), path.size()));
        const std::string run = path.substr(at, end - at);
        result += is_id(run) ? change(run) : run;
        at = end;
    }
    return result;
}

bool is_of_the_kernel(const Mount& mount) {
    const std::string& point = mount.point;
    return (is_within(point, "/proc") && point != "/proc") ||
           (is_within(point, "/sys") &&
            (mount.type.ends_with("tmpfs") || starts_with_any(mount.type, {"sysfs", "cgroup"})));
}

bool holds_every_launch(const fs::path& path) {
    return path == state_directory() || path.parent_path() == state_directory();
}

/// It is made for the run, but stands for an image that all of an engine's sandboxes share.
bool is_the_rigs_image(const fs::path& path) {
    return path.filename() == "rootfs" && path.parent_path().parent_path() == state_directory();
}

/// Those that no later mount covers, with each before those within it.
std::map<std::string, const Mount*> mounts_that_show(const std::vector<Mount>& sandbox) {
    std::multimap<int, const Mount*> children;
    std::set<int> ids;
    for (const Mount& mount : sandbox) {
        children.emplace(mount.parent, &mount);
        ids.insert(mount.id);
    }
    std::map<std::string, const Mount*> shown;
    const std::function<void(const Mount&)> show = [&](const Mount& mount) {
        const std::string inside = mount.point / "";
        for (auto each = shown.lower_bound(inside);
             each != shown.end() && each->first.starts_with(inside);) {
            each = shown.erase(each);
        }
        shown[mount.point] = &mount;
        std::vector<const Mount*> above;
        for (auto [at, end] = children.equal_range(mount.id); at != end; ++at) {
            above.push_back(at->second);
        }
        // Of two on one parent, the one nearer the root covers the other.
        std::ranges::stable_sort(above, std::greater(),
                                 [](const Mount* each) { return each->point.native().size(); });
        for (const Mount* each : above) {
            if (each != &mount) {
                show(*each);
            }
        }
    };
    for (const Mount& mount : sandbox) {
        if (!ids.contains(mount.parent) || mount.parent == mount.id) {
            show(mount);
        }
    }
    return shown;
}

/// Whether the mounts made under it stay off the host, and whether the host's stay off it too.
Strings propagation_guards(const Mount& mount, const Mount& host) {
    if (!host.shared.empty() && mount.shared == host.shared) {
        return {};
    }
    return !host.shared.empty() && mount.master == host.shared ? Strings{"unshared"}
                                                               : Strings{"unshared", "private"};
}

/// Any other kind shows files that are kept elsewhere, as by a FUSE server or on a network.
bool holds_only_its_own(const Mount& mount) {
    static const Strings kinds =
        split("autofs binfmt_misc bpf cgroup cgroup2 devpts hugetlbfs mqueue "
              "nsfs overlay proc ramfs sysfs tmpfs");
    return has(kinds, mount.type);
}

/// The directories that an overlay is made of, which it reaches as a descriptor would.
std::vector<MountView> layers_of(const Mount& overlay, const MadeFor& made) {
    std::vector<MountView> layers;
    for (const std::string& option : overlay.options) {
        const std::string key = option.substr(0, option.find('='));
        for (const std::string& layer : starts_with_any(key, {"lowerdir", "upperdir"})
                                            ? split(option.substr(key.size() + 1), ":")
                                            : Strings{}) {
            // Its maker may have named it in a way that meant something only then.
            const bool is_path = !is_within(layer, "/proc") && is_present(layer);
            if (!is_path || !is_made_for(layer, made)) {
                layers.push_back(
                    {{},
                     without_ids(is_path ? layer
                                         : overlay.point.string() + ":" + key + "=" +
                                               without_digits(layer)),
                     key == "upperdir" && !overlay.read_only ? Strings{} : Strings{"ro"}});
            }
        }
    }
    return layers;
}

bool is_born_since(const struct statx& info, const MadeFor& made) {
    return std::chrono::seconds(info.stx_btime.tv_sec) +
               std::chrono::nanoseconds(info.stx_btime.tv_nsec) >
           made.since.time_since_epoch();
}

/// The outermost folder of a path that was made for one launch. Empty if there is none.
std::string fresh_folder_of(const fs::path& path, const MadeFor& made) {
    fs::path outermost;
    for (fs::path above = path; above.has_relative_path() && !holds_every_launch(above) &&
                                (is_within(above.native(), state_directory().native()) ||
                                 is_born_since(status_of(above), made));
         above = above.parent_path()) {
        outermost = above;
    }
    return outermost;
}

/// A folder that is made for each launch, and mounted at its own path, has another name each time.
/// So the points within it go by its place among such folders.
void number_fresh_points(std::vector<MountView>& views, const std::vector<Mount>& mounts,
                         const MadeFor& made) {
    Strings folders;
    for (const Mount& mount : mounts) {
        const Mount* host = is_of_the_kernel(mount) ? nullptr : host_mount_of(mount);
        if (host != nullptr && mount.root != host->root &&
            path_under(*host, mount) == mount.point) {
            add_once(folders, without_ids(fresh_folder_of(mount.point, made)));
        }
    }
    std::erase(folders, "");
    for (MountView& view : views) {
        for (std::size_t place = 0; place < folders.size(); ++place) {
            if (view.source.empty() && is_within(view.point, folders[place])) {
                view.point =
                    rebased(view.point, folders[place], fmt::format("/[new-folder-{}]", place + 1));
            }
        }
    }
}

/// For a whiteout, and for the devices that `shows_nothing` names by their paths.
bool is_an_idle_node(const struct statx& info) {
    using Number = std::pair<unsigned, unsigned>;
    static const std::set<Number> idle{{0, 0}, {1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}};
    return S_ISCHR(info.stx_mode) && idle.contains({info.stx_rdev_major, info.stx_rdev_minor});
}

/// A folder that was made for a sandbox may still lead to the host, by a device node or a hard
/// link. To look at each of its files costs less than it did to make them.
std::vector<MountView> ways_out_of(const fs::path& top, const Mount& mount, const MadeFor& made) {
    std::vector<MountView> ways;
    for (std::vector<fs::path> left{top}; !left.empty();) {
        const fs::path path = std::move(left.back());
        left.pop_back();
        const struct statx info = status_of(path);
        // A mount within it has a view of its own.
        if (path != top && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
            continue;
        }
        if (S_ISDIR(info.stx_mode)) {
            std::error_code gone;
            for (fs::directory_iterator at(path, gone), end; at != end; at.increment(gone)) {
                left.push_back(at->path());
            }
        } else if ((S_ISCHR(info.stx_mode) || S_ISBLK(info.stx_mode)) &&
                   !has(mount.guards, "nodev") && !is_an_idle_node(info)) {
            add_once(ways, {{},
                            fmt::format("/dev/{}/{}:{}", S_ISBLK(info.stx_mode) ? "block" : "char",
                                        info.stx_rdev_major, info.stx_rdev_minor),
                            {}});
        } else if (S_ISREG(info.stx_mode) && info.stx_nlink > 1 && !mount.read_only &&
                   info.stx_btime.tv_sec != 0 && !is_born_since(info, made)) {
            add_once(ways, {{}, without_ids(mount.point) + ":hard-links", {}});
        }
    }
    return ways;
}

/// The path of a container's that a mount within it shows. Empty if it shows none, or only what
/// was made during the launch.
std::string path_in_container(const Mount& mount, const std::vector<Mount>& outer,
                              const fs::path& container, const MadeFor& made) {
    const Mount* widest = nullptr;
    for (const Mount& each : outer) {
        if (each.device == mount.device && is_within(mount.root.native(), each.root.native()) &&
            (widest == nullptr || each.root.native().size() < widest->root.native().size())) {
            widest = &each;
        }
    }
    if (widest == nullptr) {
        return {};
    }
    const std::string path = path_under(*widest, mount);
    const struct statx info = status_of((container / "root").string() + path);
    const bool is_new =
        mount.root != widest->root && (info.stx_ino == 0 || is_born_since(info, made));
    return is_new || shows_nothing(path) ? "" : rebased(path, "/", container_root);
}

} // namespace

struct statx status_of(const std::string& path) {
    struct statx info{};
    statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
          STATX_TYPE | STATX_MODE | STATX_NLINK | STATX_INO | STATX_BTIME, &info);
    return info;
}

bool works_when_read_only(const std::string& path) {
    const unsigned mode = status_of(path).stx_mode;
    return S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

std::string source_on_host(const fs::path& path) {
    std::error_code ignored;
    const std::string real = fs::weakly_canonical(path, ignored);
    const Mount mount = as_mount_of_host(real);
    const Mount* widest = host_mount_of(mount);
    return widest == nullptr ? real : path_under(*widest, mount);
}

std::string without_ids(const std::string& path) {
    return printable(with_ids(path, [](const std::string&) { return std::string("*"); }));
}

bool is_made_for(const std::string& path, const MadeFor& made) {
    const std::string cgroups = replace_all(made.cgroups, "_", "-");
    bool is_named = false;
    with_ids(path, [&](const std::string& id) {
        is_named = is_named || contains(cgroups, id);
        return id;
    });
    for (const std::string& name : split(made.cgroups, "/\n")) {
        is_named = is_named || (name.ends_with(".service") && contains(path, name));
    }
    // A daemon that restarts makes its socket anew.
    const struct statx info = status_of(path);
    return is_named || (is_within(path, state_directory().native()) && !holds_every_launch(path)) ||
           (!S_ISSOCK(info.stx_mode) && is_born_since(info, made));
}

bool shows_nothing(const std::string& path) {
    static const Strings devices =
        split("/dev/console /dev/full /dev/null /dev/ptmx /dev/pts/ /dev/pts/ptmx /dev/random "
              "/dev/tty /dev/urandom /dev/zero");
    return has(devices, without_digits(path)) || contains(path, "/systemd/inaccessible/");
}

std::vector<MountView> mount_views(const std::vector<Mount>& sandbox, const MadeFor& made,
                                   const fs::path& container) {
    // Each mount of these shows the kernel's one instance, even if the host has not mounted it.
    static const std::map<std::string, std::string> kernel_wide{
        {"configfs", "/sys/kernel/config"},
        {"debugfs", "/sys/kernel/debug"},
        {"devtmpfs", "/dev"},
        {"efivarfs", "/sys/firmware/efi/efivars"},
        {"fusectl", "/sys/fs/fuse/connections"},
        {"pstore", "/sys/fs/pstore"},
        {"securityfs", "/sys/kernel/security"},
        {"selinuxfs", "/sys/fs/selinux"},
        {"tracefs", "/sys/kernel/tracing"}};
    std::vector<MountView> views;
    std::vector<MountView> layers;
    const std::vector<Mount> mounts = mapped(sandbox, uncovered);
    const auto shown = mounts_that_show(mounts);
    const std::vector<Mount> outer =
        parse_mountinfo(container.empty() ? "" : read_or_empty(container / "mountinfo"));
    for (const auto& [point, mount] : shown) {
        if (is_of_the_kernel(*mount)) {
            continue;
        }
        const Mount* host = host_mount_of(*mount);
        MountView view{without_ids(point), {}, mount->guards};
        const MountView* below = view_showing(view.point, views);
        const bool is_of_the_root = shown.contains("/") && mount->device == shown.at("/")->device;
        std::string path;
        if (host != nullptr) {
            path = path_under(*host, *mount);
            host = &host_mount_at(path, *host);
            append(view.guards, propagation_guards(*mount, *host));
            const Strings hosts_own = with(host->guards, propagation_guards(*host, *host));
            // What the host's own mount has is not the engine's doing, and differs between hosts.
            std::erase_if(view.guards, [&](const std::string& guard) {
                return has(hosts_own, guard) &&
                       (below == nullptr || below->source.empty() || !has(below->guards, guard));
            });
            if (shows_nothing(path) && is_within(point, "/dev") && path == point) {
                continue;
            }
        } else if (const auto found = kernel_wide.find(mount->type); found != kernel_wide.end()) {
            path = found->second;
        } else if (!mount->device.starts_with("0:")) {
            // It is a disk that the host has not mounted.
            path = "/dev/block/" + mount->device;
        } else if (!holds_only_its_own(*mount) && !is_of_the_root) {
            path = point + ":" + mount->type;
        }
        const bool is_root_of_layers = point == "/" && mount->type == "overlay" && path != "/";
        // What the host has mounted for another sandbox shows wherever the host's own tree does.
        const bool is_in_place = host != nullptr && path == point && host->point == point &&
                                 below != nullptr && below->source == below->point;
        bool is_own = path.empty() || is_root_of_layers || shows_nothing(path) ||
                      (path != "/" && is_made_for(path, made));
        if (is_own && is_in_place) {
            continue;
        }
        if (const std::string shared = is_own && !shows_nothing(path)
                                           ? path_in_container(*mount, outer, container, made)
                                           : "";
            !shared.empty()) {
            is_own = false;
            path = shared;
            view.guards = mount->guards;
        }
        // The rig's own overlay only stands in for a mount that its file names.
        if (is_own && mount->type == "overlay" && !is_of_the_root &&
            !is_within(path, state_directory().native())) {
            append(layers, layers_of(*mount, made));
        }
        if (is_own && host != nullptr && point != "/" && mount->type != "overlay" &&
            is_born_since(status_of(path), made)) {
            append(layers, ways_out_of(path, *mount, made));
        }
        if (point == "/" && is_own && (mount->read_only || !is_the_rigs_image(path))) {
            view.guards.emplace_back("own-image");
        }
        if (is_own && mount->type == "tmpfs") {
            view.guards.emplace_back(began_empty);
        }
        if (is_own && host == nullptr) {
            view.guards.emplace_back(off_host);
        }
        if (!is_own) {
            // The folder of a run has another name each time.
            view.source = without_ids(holds_every_launch(path) ? state_directory().native() : path);
            view.guards = works_when_read_only(path) ? Strings{} : view.guards;
        }
        if (below == nullptr || below->source.empty() || below->guards != view.guards ||
            rebased(view.point, below->point, below->source) != view.source) {
            views.push_back(std::move(view));
        }
    }
    // A root directory that is no mount point has no line in the table.
    if (views.empty() || views.front().point != "/") {
        views.insert(views.begin(), {"/", {}, {}});
    }
    number_fresh_points(views, mounts, made);
    append(views, layers);
    return views;
}

BoundPaths bound_paths(const std::vector<Mount>& sandbox) {
    BoundPaths paths;
    for (const Mount& mount : mapped(sandbox, uncovered)) {
        const Mount* host = is_of_the_kernel(mount) ? nullptr : host_mount_of(mount);
        const std::string path = host == nullptr ? "" : path_under(*host, mount);
        const bool is_image =
            mount.point == "/" && path != "/" &&
            (mount.type == "overlay" || is_within(path, state_directory().native()));
        if (!path.empty() && !is_image) {
            paths.emplace(mount.point, path);
        }
    }
    return paths;
}

bool binds_hosts_nodes(const std::vector<Mount>& sandbox) {
    return std::ranges::any_of(mounts_that_show(sandbox), [](const auto& each) {
        const Mount& mount = *each.second;
        const Mount* host =
            is_within(each.first, "/dev") && !mount.read_only ? host_mount_of(mount) : nullptr;
        return host != nullptr && host->point == "/dev" && mount.root != "/";
    });
}

TmpfsSizes tmpfs_sizes(const std::vector<Mount>& sandbox, const MadeFor& made) {
    TmpfsSizes sizes;
    for (const auto& [point, mount] : mounts_that_show(sandbox)) {
        const Mount* host = host_mount_of(*mount);
        if (has(std::array{"hugetlbfs", "ramfs", "tmpfs"}, mount->type) && mount->root == "/" &&
            !mount->read_only && (host == nullptr || is_made_for(host->point, made))) {
            for (const std::string key : {"size", "nr_inodes"}) {
                const std::string* option =
                    first_that(mount->options, [&](const std::string& each) {
                        return each.starts_with(key + "=");
                    });
                sizes[without_ids(point).append(":").append(key)] =
                    option == nullptr || split(*option, "=k").back() == "0"
                        ? ""
                        : split(*option, "=k").back();
            }
        }
    }
    return sizes;
}

} // namespace stackrig
