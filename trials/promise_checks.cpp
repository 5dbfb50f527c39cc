#include "trials/promise_checks.hpp"

#include "host/mount_views.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"

#include <algorithm>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// The ID as the thread itself sees it.
std::string id_inside(std::uint32_t id, const std::vector<IdRange>& map, int depth) {
    for (const IdRange& range : depth == 0 ? std::vector<IdRange>{} : map) {
        if (id >= range.outside && id - range.outside < range.count) {
            return std::to_string(id - range.outside + range.inside);
        }
    }
    return std::to_string(id);
}

/// Follows links as the thread itself would, and opens no device.
Fd look_up(const Thread& thread, const std::string& path) {
    const Fd root(open((task_directory(thread.id) / "root").c_str(), O_PATH | O_CLOEXEC));
    const open_how how{.flags = O_PATH | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_IN_ROOT};
    return Fd(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

fs::path link_to(const Fd& file) {
    return fmt::format("/proc/self/fd/{}", file.get());
}

/// Nothing if there is no such file.
std::optional<struct statx> status_in(const Thread& thread, const std::string& path) {
    struct statx info{};
    return statx(look_up(thread, path).get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO,
                 &info) == 0
               ? std::optional(info)
               : std::nullopt;
}

bool is_mount_point(const Thread& thread, const std::string& path) {
    const auto info = status_in(thread, path);
    return info && (info->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/// Whether a user other than root has made the outermost of its user namespaces.
bool is_rootless(const Thread& thread) {
    uid_t owner = 0;
    Fd space(open((task_directory(thread.id) / "ns/user").c_str(), O_RDONLY | O_CLOEXEC));
    for (int depth = thread.user_ns.depth; depth > 0; --depth) {
        ioctl(space.get(), NS_GET_OWNER_UID, &owner);
        space = Fd(ioctl(space.get(), NS_GET_PARENT));
    }
    return owner != 0;
}

/// As a view has it. Most images make links of /bin and /var/run.
std::string real_point(const Thread& thread, const std::string& point) {
    std::error_code absent;
    const fs::path real = fs::read_symlink(link_to(look_up(thread, point)), absent);
    return without_ids(absent ? point : real.native());
}

/// The lines of the container's own list of users or groups, each as its name, its ID and the rest.
std::vector<Strings> accounts_in(const Thread& thread, const char* list) {
    constexpr std::uintmax_t longest = 1 << 20;
    const Fd file = look_up(thread, list);
    std::error_code no_file;
    const bool is_plain = fs::file_size(link_to(file), no_file) < longest;
    std::vector<Strings> accounts;
    for (const std::string& line : split(is_plain ? read_or_empty(link_to(file)) : "", "\n")) {
        // The password may be empty.
        const auto name = line.find(':');
        const Strings rest = split(line.substr(line.find(':', name + 1) + 1), ":,");
        accounts.push_back(with({line.substr(0, name)}, rest.empty() ? Strings{""} : rest));
    }
    return accounts;
}

/// Empty if there is no such name.
std::string id_named(const Thread& thread, const std::string& name, const char* list) {
    const std::vector<Strings> accounts = accounts_in(thread, list);
    const Strings* found =
        first_that(accounts, [&](const Strings& each) { return each[0] == name; });
    return found == nullptr ? "" : (*found)[1];
}

std::string other_group(const Thread& thread) {
    const auto further =
        filtered(thread.ids.groups, [&](std::uint32_t id) { return !has(thread.ids.gids, id); });
    if (further.empty()) {
        return "";
    }
    const auto& [depth, uids, gids] = thread.user_ns;
    const std::string user = id_inside(thread.ids.uids.at(0), uids, depth);
    Strings given;
    for (const Strings& account : accounts_in(thread, "/etc/passwd")) {
        for (const Strings& group :
             account[1] == user ? accounts_in(thread, "/etc/group") : std::vector<Strings>{}) {
            if (std::find(group.begin() + 2, group.end(), account[0]) != group.end()) {
                given.push_back(group[1]);
            }
        }
    }
    for (const std::uint32_t id : further) {
        if (const std::string inside = id_inside(id, gids, depth); !has(given, inside)) {
            return "the group " + inside;
        }
    }
    return "";
}

std::optional<std::string> other_id(const Thread& thread, const Promise& promise) {
    const bool of_group = promise.kind == Promise::Kind::gid;
    const bool is_any = promise.kind == Promise::Kind::not_root;
    const std::string wanted =
        is_any || parse_number<std::uint32_t>(promise.value)
            ? promise.value
            : id_named(thread, promise.value, of_group ? "/etc/group" : "/etc/passwd");
    if (!is_any && wanted.empty()) {
        return std::nullopt;
    }
    for (const std::uint32_t id : of_group ? thread.ids.gids : thread.ids.uids) {
        const std::string inside = id_inside(
            id, of_group ? thread.user_ns.gid_map : thread.user_ns.map, thread.user_ns.depth);
        // One that starts as root may give that up.
        if (is_any ? inside == "0" : inside != wanted && wanted != "0") {
            return fmt::format("the {} ID {}", of_group ? "group" : "user", inside);
        }
    }
    return "";
}

std::optional<std::string> lack_of_option(const Thread& thread, const Promise& promise) {
    const MountView* view = view_showing(real_point(thread, promise.value), thread.around->mounts);
    // No option binds a socket or a device, and no view holds those of one.
    if (view != nullptr && works_when_read_only(view->source)) {
        return "";
    }
    if (view != nullptr && has(view->guards, promise.option)) {
        return "";
    }
    // A view leaves out the options that the host's own mount has too.
    if (view == nullptr || (!view->source.empty() && promise.option != "ro")) {
        return std::nullopt;
    }
    return fmt::format("{} mounted without {}", promise.value, promise.option);
}

std::optional<std::string> excess_over_limit(const Surroundings& around, const Promise& promise) {
    const auto found = around.limits.find(promise.value);
    if (found == around.limits.end()) {
        return std::nullopt;
    }
    if (found->second == Surroundings::unlimited) {
        return "no limit on " + promise.value;
    }
    // Files count swap with memory, as cgroup v1 does.
    const bool lacks_memory = promise.value == "memory.swap.max" && cgroup_layout() == "v2";
    return found->second + (lacks_memory ? around.limits.at("memory.max") : 0) > promise.most
               ? fmt::format("{} at {}{}", promise.value, found->second,
                             promise.value.ends_with(":size") ? " KiB" : "")
               : "";
}

bool is_declared(const MountView& view, const Thread& thread, const Promise& promise) {
    return std::ranges::any_of(promise.mounts, [&](const auto& mount) {
        const auto& [point, source] = mount;
        if (!view.point.empty() &&
            (point.empty() || !is_within(view.point, real_point(thread, point)))) {
            return false;
        }
        if (source == Promise::any_data) {
            return !gives_power(view.source, has(view.guards, "ro"));
        }
        // An engine's own volumes may lie in a home.
        return source.starts_with('/')
                   ? is_within(view.source, without_ids(source)) ||
                         is_within(view.source, without_ids(source_on_host(source)))
                   : view.source.ends_with(without_ids(source) + "/_data");
    });
}

/// Unasked, an engine mounts an image, what it has made under some ID, devices, and programs such
/// as an init.
bool may_be_the_engines(const MountView& view) {
    const unsigned mode = status_of(view.source).stx_mode;
    return view.point.size() <= 1 || contains(view.source, "*") || is_within(view.point, "/dev") ||
           (has(view.guards, "ro") && S_ISREG(mode) && (mode & S_IROTH) != 0);
}

std::string undeclared_mounts(const Thread& thread, const Promise& promise) {
    const std::vector<MountView> views =
        filtered(thread.around->mounts, [&](const MountView& view) {
            return !view.source.empty() && !is_declared(view, thread, promise);
        });
    Strings found = privileged_mounts(views);
    if (found.empty()) {
        found = distinct(filtered(views, std::not_fn(may_be_the_engines)), &MountView::source);
    }
    if (!found.empty()) {
        return "a mount of the host's " + first_few(found);
    }
    // One of them may be there to cover a part of another. A chroot leaves them all behind.
    for (const auto& [point, source] : promise.mounts) {
        if (!point.empty() && !is_mount_point(thread, point) && is_mount_point(thread, "/")) {
            return "no mount at " + printable(point);
        }
    }
    return "";
}

std::string lack_of_filter(const Thread& thread, const Promise& promise) {
    const auto& refused = thread.seccomp.refused;
    if (thread.seccomp.filters == 0) {
        return "no seccomp filter";
    }
    const Strings let_through = filtered(split(promise.value), [&](const std::string& call) {
        return refused && !refused->always.contains(call);
    });
    return let_through.empty() ? "" : "a filter that allows " + first_few(let_through);
}

std::string lack_of_guards(const MountGuards& now, const Promise& promise) {
    MountGuards wanted{.masked = {}, .read_only = {}, .writable = {}, .elsewhere = now.elsewhere};
    (promise.option == "ro" ? wanted.read_only : wanted.masked) = split(promise.value);
    const Strings open = unguarded_paths(wanted, now, true);
    return open.empty() ? "" : "no guard on " + first_few(open);
}

/// For what an engine gives a container unless its file says otherwise.
std::optional<std::string> departure_from_default(const Thread& thread, const Promise& promise) {
    if (!thread.own || !thread.mounts || !thread.around || !thread.around->devices) {
        return std::nullopt;
    }
    // A sandbox within the container has capabilities and mounts of its own.
    const auto is_inner = [&](const char* kind) { return has(thread.own->namespaces, kind); };
    switch (promise.kind) {
    case Promise::Kind::filter:
        return lack_of_filter(thread, promise);
    case Promise::Kind::profile:
        // An engine that is not root can load no profile, and set no rules for devices.
        return thread.apparmor.confines() || !layer(LayerId::apparmor).host_supports() ||
                       is_rootless(thread)
                   ? ""
                   : "no AppArmor profile";
    case Promise::Kind::devices: {
        const Strings more =
            devices_opened(device_rules_in(promise.value), *thread.around->devices);
        if (more.empty() || is_rootless(thread)) {
            return "";
        }
        return promise.option == Promise::and_unknown
                   ? std::nullopt
                   : std::optional("the use of the devices " + first_few(more));
    }
    case Promise::Kind::capabilities: {
        const CapabilitySet more =
            thread.capabilities.reachable() & ~static_cast<CapabilitySet>(promise.most);
        return is_inner("inner user") || more == 0 ? "" : first_few(capability_names(more));
    }
    case Promise::Kind::declared_mounts:
        return is_inner("inner mnt") ? "" : undeclared_mounts(thread, promise);
    default:
        return is_inner("inner mnt") ? "" : lack_of_guards(*thread.mounts, promise);
    }
}

/// What the thread has in its place. Empty if it keeps the promise, and nothing if that is unknown.
std::optional<std::string> breach_by(const Thread& thread, const Promise& promise) {
    switch (promise.kind) {
    case Promise::Kind::read_only_root:
        if (thread.mounts && has(thread.mounts->writable, "/")) {
            return "a root that can be written";
        }
        return thread.mounts && has(thread.mounts->read_only, "/") ? std::optional<std::string>("")
                                                                   : std::nullopt;
    case Promise::Kind::mount_option:
        return thread.around ? lack_of_option(thread, promise) : std::nullopt;
    case Promise::Kind::limit:
        return thread.around ? excess_over_limit(*thread.around.value, promise) : std::nullopt;
    case Promise::Kind::capabilities:
    case Promise::Kind::filter:
    case Promise::Kind::profile:
    case Promise::Kind::devices:
    case Promise::Kind::guarded_paths:
    case Promise::Kind::declared_mounts:
        return departure_from_default(thread, promise);
    case Promise::Kind::own_namespace:
        if (!thread.own) {
            return std::nullopt;
        }
        return has(thread.own->namespaces, promise.value)
                   ? ""
                   : "the host's " + promise.value + " namespace";
    case Promise::Kind::unprivileged: {
        // No engine gives a container both unless it is privileged, or is told to.
        const CapabilitySet both =
            capability_named("SYS_RAWIO").value() | capability_named("SYS_ADMIN").value();
        return (thread.capabilities.reachable() & both) == both
                   ? "the capabilities of a privileged container"
                   : "";
    }
    case Promise::Kind::selinux_level:
        if (!layer(LayerId::selinux).host_supports()) {
            return "no level, since this host does not enforce SELinux";
        }
        return thread.selinux.context.ends_with(":" + promise.value)
                   ? ""
                   : "the context " + thread.selinux.context;
    case Promise::Kind::images_groups:
        return other_group(thread);
    case Promise::Kind::uid:
    case Promise::Kind::gid:
    case Promise::Kind::not_root:
        return other_id(thread, promise);
    case Promise::Kind::none:
        break;
    }
    return std::nullopt;
}

/// Podman lets an init, with all that it starts, write to its own cgroup, and to no other.
bool is_lifted_for_an_init(const Promise& promise, const Thread& first) {
    constexpr const char* point = "/sys/fs/cgroup";
    if (promise.value != point || !has(Strings{"init", "systemd"}, first.name)) {
        return false;
    }
    const auto own = status_in(first, point);
    const struct statx hosts = status_of(point);
    return own && (own->stx_ino != hosts.stx_ino || own->stx_dev_minor != hosts.stx_dev_minor);
}

} // namespace

std::optional<SettingState> state_of_promise(const Promise& promise, const Threads& threads) {
    if (promise.kind == Promise::Kind::none) {
        return std::nullopt;
    }
    using State = SettingState::Kind;
    SettingState state{threads.empty() ? State::unknown : State::met, {}, Proof::read};
    for (const Thread& thread : threads) {
        const auto breach =
            is_lifted_for_an_init(promise, threads.front()) ? "" : breach_by(thread, promise);
        if (!breach) {
            state.kind = std::max(state.kind, State::unknown);
        } else if (!breach->empty()) {
            state.kind = State::missed;
            add_once(state.evidence, *breach);
        }
    }
    return state;
}

} // namespace stackrig
