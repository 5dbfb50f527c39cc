#pragma once

#include "host/text.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>

namespace stackrig {

/// The last is none of the seven: it stands for the rest of an operator's file, so that a stack can
/// hold that too.
enum class LayerId {
    seccomp,
    apparmor,
    selinux,
    user_ns,
    cap_drop,
    no_new_privs,
    pids_max,
    settings
};

inline constexpr std::array all_layers{LayerId::seccomp, LayerId::apparmor, LayerId::selinux,
                                       LayerId::user_ns, LayerId::cap_drop, LayerId::no_new_privs,
                                       LayerId::pids_max};

/// In the order of LayerId.
inline const Strings layer_names{"seccomp",  "apparmor",     "selinux", "user-ns",
                                 "cap-drop", "no-new-privs", "pids-max"};

inline const std::string& name_of(LayerId layer) {
    static const std::string rest = "settings";
    return layer == LayerId::settings ? rest : layer_names.at(static_cast<std::size_t>(layer));
}

inline std::optional<LayerId> layer_named(std::string_view name) {
    const auto place = std::ranges::find(layer_names, name) - layer_names.begin();
    return place == std::ssize(layer_names) ? std::nullopt : std::optional(all_layers.at(place));
}

using Syscalls = std::set<std::string>;

struct SeccompProfile;

struct SeccompRule {
    enum class List { allow, deny };
    /// No policy file has `log`, which refuses nothing. Searches learn from it.
    enum class Action { error, kill, kill_thread, log };

    List list = List::deny;
    /// With groups expanded.
    Syscalls calls;
    Action action = Action::error;
    int error_number = 1;
    /// glibc falls back from clone3 to clone only on ENOSYS, so a refused clone3 gets that.
    bool spare_clone3 = true;
    /// If set, this is the filter, and the list above holds all that it may ever refuse.
    std::shared_ptr<const SeccompProfile> profile = {};

    [[nodiscard]] bool forbids(const std::string& call) const {
        return calls.contains(call) == (list == List::deny);
    }
    [[nodiscard]] std::string action_name() const {
        if (action == Action::error) {
            return strerrorname_np(error_number);
        }
        const std::array others{"kill", "kill-thread", "log"};
        return others.at(static_cast<std::size_t>(action) - 1);
    }
    [[nodiscard]] bool clone3_gets_enosys() const { return spare_clone3 && forbids("clone3"); }
};

/// A policy's text, to load if the host does not have it.
struct LsmSource {
    /// Its file's name. SELinux names a module after it.
    std::string name;
    std::string text;
    /// Whether the text is what is being tested, so that the host's own copy will not do.
    bool must_load = false;
    /// Whether loading it confines every run of some program, and not only the rig's.
    bool attaches = false;
};

struct AppArmorRule {
    /// Kubernetes's name for whichever profile the node's runtime has. Any enforced one meets it.
    static constexpr std::string_view runtimes_default = "runtime/default";

    std::string profile;
    /// A file that the profile forbids to read, if one is known.
    std::string probe = {};
    std::optional<LsmSource> source = {};
};

struct SELinuxRule {
    std::string context;
    /// A file that the domain may not read, if one is known.
    std::string probe = {};
    std::optional<LsmSource> source = {};
};

struct IdRange {
    std::uint32_t inside = 0;
    std::uint32_t outside = 0;
    std::uint32_t count = 0;
    bool operator==(const IdRange&) const = default;
};

struct UserNsRule {
    enum class Map { root, identity, shifted };
    /// In the order of Map.
    static inline const Strings map_names{"root", "identity", "shifted"};

    Map map = Map::root;

    [[nodiscard]] const std::string& map_name() const {
        return map_names.at(static_cast<std::size_t>(map));
    }
    [[nodiscard]] IdRange range() const {
        // Above the ranges that useradd and systemd hand out, so that no user owns these IDs.
        constexpr std::uint32_t shift = 1'900'000'000;
        return {.outside = map == Map::shifted ? shift : 0, .count = map == Map::root ? 1U : 65536};
    }
};

/// One bit for each capability, by its number.
using CapabilitySet = std::uint64_t;

struct CapDropRule {
    CapabilitySet dropped = 0;
    /// Dropped too, but the engine process may have them again in a user namespace.
    CapabilitySet regained = 0;
};

struct NoNewPrivsRule {};

struct PidsMaxRule {
    std::uint64_t max = 0;
};

/// What a field of a container's file says of its processes, where that is none of the layers.
struct Promise {
    enum class Kind {
        none,
        uid,
        gid,
        not_root,
        /// It has no group beyond those that its image gives its user.
        images_groups,
        read_only_root,
        mount_option,
        limit,
        selinux_level,
        own_namespace,
        unprivileged,
        /// It has none beyond the set in `most`.
        capabilities,
        /// It has a filter, which refuses at least the calls in `value`.
        filter,
        /// It has an AppArmor profile, where its engine can give one.
        profile,
        /// It may use no device but those on the lines of `value`, as in "c 1:3 rwm".
        devices,
        /// The kernel's paths in `value` are masked, or with the option "ro" read-only.
        guarded_paths,
        /// It has each of `mounts`, and no other of the host's.
        declared_mounts
    };
    Kind kind = Kind::none;
    /// An ID, as the container sees it, a level, a mount point, or a name in /proc/PID/ns or in
    /// `Surroundings::limits`.
    std::string value = {};
    std::string option = {};
    std::int64_t most = 0;
    /// The host's path at each point. For one of the engine's own volumes, it is how the name of
    /// its folder ends. A layer of an overlay has no point.
    std::multimap<std::string, std::string> mounts = {};
    /// In the place of such a path: any that gives no power over the host.
    static constexpr const char* any_data = "*";
    /// As the option of `devices`: it has been given more, and its file does not say which.
    static constexpr const char* and_unknown = "and unknown";
};

/// A setting of a unit, a daemon or a container that is none of the layers.
struct OtherSetting {
    enum class Kind {
        /// Any unit can take it.
        confines,
        /// It turns a layer off, which is how a launch is anyway.
        lifts,
        /// It says what a service runs, or how, and so fits no other service.
        runs,
        /// No runner can apply it. Its value says why.
        impossible,
    };
    Kind kind = Kind::confines;
    std::string key;
    /// As the unit has it, or in JSON.
    std::string value;
    /// FILE:LINE
    std::string place;
    /// The name that its drop-in is tried under.
    std::string drop_in = {};
    /// For the reviewer of a file that the rig writes.
    std::string comment = {};
    /// For a container's file: as `Origin::lines`.
    Strings lines = {};
    Promise promise = {};
    /// Whether it only takes something away, so that an application's baseline goes without it.
    bool hardens = false;
    /// Whether it may open something where neither a snapshot nor the probe looks.
    bool may_loosen = false;
    /// For a mount that would give power over the host: its source, if this host has none.
    std::string absent_source = {};
    /// Whether it is only there to be blamed for what an application's baseline is denied too.
    bool is_in_baseline = false;
    /// Whether it only gives something, so that no running container can fall short of it.
    bool only_gives = false;

    [[nodiscard]] std::string text() const { return key + "=" + value; }
    [[nodiscard]] bool sets_user() const {
        return has(std::array{Promise::Kind::uid, Promise::Kind::gid, Promise::Kind::not_root},
                   promise.kind);
    }
    /// Whether it acts on a unit's cgroup, and so on no process that has left that.
    [[nodiscard]] bool is_of_the_cgroup() const;
};

struct SettingsRule {
    std::vector<OtherSetting> settings;
    /// The link in /proc of a mount namespace that the direct runner is to launch in, if any.
    std::string mount_namespace = {};
};

/// In the order of LayerId.
using Rule = std::variant<SeccompRule, AppArmorRule, SELinuxRule, UserNsRule, CapDropRule,
                          NoNewPrivsRule, PidsMaxRule, SettingsRule>;

inline LayerId layer_of(const Rule& rule) {
    return static_cast<LayerId>(rule.index());
}

/// The profile or module that comes with a rule, if any does.
inline const LsmSource* source_of(const Rule& rule) {
    return std::visit(
        [](const auto& each) -> const LsmSource* {
            if constexpr (requires { each.source; }) {
                return each.source ? &*each.source : nullptr;
            } else {
                return nullptr;
            }
        },
        rule);
}

/// The systemd files that were read together. Their names decide which of a unit's lines win.
struct DropIns {
    /// The name that each is tried under.
    Strings names;
    /// For each of a policy's lines, the name of its file.
    Strings of_lines;
    /// The layers of all the policies that they gave.
    std::set<LayerId> layers;
};

struct Application;

/// The kind of file that a policy came from, which says where it would be deployed.
struct Origin {
    enum class Form {
        own,
        unit,
        drop_in,
        seccomp_profile,
        daemon_json,
        lsm,
        /// The lines of these two are POINTER=JSON, for a pod's manifest or a config.json.
        pod,
        oci_config,
        /// The lines of these two are flags, as Docker and Podman take them.
        compose,
        quadlet,
        /// Its lines are KEY=TOML.
        containers_conf,
    };
    Form form = Form::own;
    /// The unit that the file's name or folder gives.
    std::string unit = {};
    /// Where the file is at home, the route gets these, and not the rule. They then merge, or are
    /// ignored, as they would be when deployed.
    Strings lines = {};
    DropIns drop_ins = {};
    /// What in the file is known to keep the layer off, to say if it does not land.
    std::string doubt = {};
    /// FILE:LINE, for each line that makes up the rule.
    Strings places = {};
    /// What the file runs, where that is run in the place of the rig's own workload.
    std::shared_ptr<const Application> application = {};

    [[nodiscard]] bool is_a_containers() const { return form >= Form::pod; }
    [[nodiscard]] bool has_unit_lines() const { return !lines.empty() && !is_a_containers(); }
    [[nodiscard]] bool is_systemds() const { return form == Form::unit || form == Form::drop_in; }
};

/// A value for a layer, under the name that results know it by.
struct Policy {
    std::string name;
    Rule rule;
    /// The policy files that hold it, as --policy names them.
    Strings files = {};
    Origin origin = {};
    /// How a search has come by the value, for the reviewer of its files.
    std::string comment = {};

    [[nodiscard]] LayerId layer() const { return layer_of(rule); }
};

} // namespace stackrig
