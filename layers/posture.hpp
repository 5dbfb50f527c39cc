#pragma once

#include "host/lsm.hpp"
#include "layers/rule.hpp"
#include "layers/surroundings.hpp"

#include <algorithm>

namespace stackrig {

/// What a thread's filters refuse. A call of another architecture is named as in "32-bit:open".
struct RefusedCalls {
    /// Whatever their arguments.
    Syscalls always;
    /// For some arguments.
    Syscalls by_argument;
    /// For those of the latter whose arguments attackers care about: values that are refused, as in
    /// "socket(arg0=0x28)".
    Syscalls arguments;
    /// Where only a list of such values is allowed: that list, named in the same way.
    Syscalls only_allowed;

    bool operator==(const RefusedCalls&) const = default;
};

/// A value that is never changed, and that copies share. It may be missing.
template <typename Value>
struct Interned {
    using Shared = Value;

    std::shared_ptr<const Value> value;

    explicit operator bool() const { return value != nullptr; }
    const Value* operator->() const { return value.get(); }
    bool operator==(const Interned& other) const {
        return value == other.value || (value && other.value && *value == *other.value);
    }
};

/// The protection that one thread has, as data. It holds nothing that differs by chance from one
/// launch to the next, such as a PID or a cgroup's name.
struct Posture {
    /// Layers that could not be read. Their fields below mean nothing.
    std::vector<LayerId> unread;

    struct Seccomp {
        int mode = 0;
        int filters = 0;
        /// Missing if there are filters, and they were only counted.
        Interned<RefusedCalls> refused;

        [[nodiscard]] bool is_strict() const { return mode == 1; }

        bool operator==(const Seccomp&) const = default;
    } seccomp;

    struct AppArmor : AppArmorLabel {
        std::string label;

        [[nodiscard]] bool confines() const { return enforces() || mode == Mode::mixed; }
        bool operator==(const AppArmor& other) const { return label == other.label; }
    } apparmor;

    struct SELinux {
        std::string context;
        std::string type;
        bool confines = false;

        bool operator==(const SELinux&) const = default;
    } selinux;

    struct UserNs {
        /// How many namespaces below the rig's it is.
        int depth = 0;
        std::vector<IdRange> map;
        std::vector<IdRange> gid_map;

        [[nodiscard]] bool maps_host_root() const { return maps_zero(map); }
        [[nodiscard]] bool maps_roots_group() const { return maps_zero(gid_map); }
        static bool maps_zero(const std::vector<IdRange>& ranges) {
            return std::ranges::count(ranges, 0U, &IdRange::outside) > 0;
        }
        bool operator==(const UserNs&) const = default;
    } user_ns;

    struct Capabilities {
        CapabilitySet inheritable = 0;
        CapabilitySet permitted = 0;
        CapabilitySet effective = 0;
        CapabilitySet bounding = 0;
        CapabilitySet ambient = 0;

        [[nodiscard]] CapabilitySet held() const {
            return inheritable | permitted | effective | ambient;
        }
        /// An empty effective set proves little: uid 0 gets the bounding set back at exec.
        [[nodiscard]] CapabilitySet reachable() const { return bounding | held(); }
        bool operator==(const Capabilities&) const = default;
    } capabilities;

    bool no_new_privs = false;
    std::optional<std::uint64_t> pids_max;

    /// As the host sees them.
    struct Ids {
        /// Real, effective, saved and file system.
        std::vector<std::uint32_t> uids;
        std::vector<std::uint32_t> gids;
        std::vector<std::uint32_t> groups;

        [[nodiscard]] bool is_root() const { return has(uids, 0U); }
        [[nodiscard]] bool in_roots_group() const { return has(gids, 0U) || has(groups, 0U); }
        bool operator==(const Ids&) const = default;
    } ids;

    /// What it does not share with its launcher.
    struct Isolation {
        /// By their names in /proc/PID/ns. One that lies within another of the sandbox's is there
        /// again, as in "inner net", and so is such a root directory, as "inner root".
        Strings namespaces;
        bool root_directory = false;

        bool operator==(const Isolation&) const = default;
    };
    /// Missing if it could not be read.
    std::optional<Isolation> own;
    /// Missing unless it has a mount namespace of its own.
    std::optional<MountGuards> mounts;
    /// For an engine's thread: whether the workload runs where the host does not see it.
    bool has_guest = false;
    /// Missing for a process that had ended, and in results of version 0.1.0.
    Interned<Surroundings> around;
    /// The lines of its `status` that nothing above holds, and that are no noise. In an audit of a
    /// service, the settings that leave no trace are here too.
    std::map<std::string, std::string> facts;
    /// Missing unless the rig has watched it begin.
    std::optional<int> landlock_layers;

    [[nodiscard]] bool was_read(LayerId layer) const { return !has(unread, layer); }
    bool operator==(const Posture&) const = default;
};

/// What a process is to its sandbox. A workload's shell that is the engine process counts as that.
enum class Role { engine, workload, helper };

/// Threads that can be told from others by their process and their name, and carry the same.
struct ThreadKind {
    Role role = Role::engine;
    std::string program;
    std::string name;
    Posture posture;
    /// Whether its process's parent runs the same program.
    bool worker = false;
    /// Whether another process of the sandbox traces it, so that its filters cannot be read.
    bool traced = false;

    bool operator==(const ThreadKind&) const = default;
};

using ThreadKinds = std::vector<ThreadKind>;

/// How one thread stands to a policy.
enum class Fit {
    satisfies,
    misses,
    /// It bears the policy's label, and the label enforces nothing.
    complains,
    unknown,
};

} // namespace stackrig
