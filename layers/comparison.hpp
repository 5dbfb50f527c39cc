#pragma once

#include "layers/posture.hpp"

namespace stackrig {

/// One way in which two postures differ.
struct Difference {
    enum class Aspect {
        /// Each of these names capabilities.
        bounding_set,
        held_capabilities,
        /// Each of these names syscalls, the last with an argument.
        syscalls,
        argument_checks,
        arguments,
        /// Each of these has the value before, and the value after.
        filters,
        apparmor,
        selinux,
        pids_max,
        uid,
        gid,
        id_map,
        /// This names namespaces.
        namespaces,
        /// This names paths that are read-only or masked.
        guarded_paths,
        no_new_privs,
        root_directory,
        guest,
        /// Each of these names what it says: paths of the host's, options as "PATH:OPTION",
        /// namespaces, open files, limits, device rules, groups, and the calls that were to confine
        /// a program.
        host_paths,
        mount_options,
        held_namespaces,
        descriptors,
        limits,
        devices,
        groups,
        steps,
        /// Each of these has the value before, and the value after.
        landlock,
        umask,
        /// Each of these names lines of /proc/PID/status, or securebits. The rig has no rule for
        /// the second kind.
        mitigations,
        other_facts,
        /// This names what code in a guest may do, by the guest's own account.
        guests_powers,
        /// Each of these names probes. No posture shows them: a trial finds them by experiment.
        sandbox_probes,
        engine_probes,
    };
    /// What became of the protection. `changed` is neither better nor worse, and with `unknown` the
    /// aspect could not be read.
    enum class Direction { lost, gained, changed, unknown };

    Aspect aspect = Aspect::bounding_set;
    Direction direction = Direction::changed;
    Strings values = {};
    /// The programs in which it was seen.
    Strings programs = {};

    [[nodiscard]] bool is_loss() const { return direction == Direction::lost; }
    [[nodiscard]] bool is_probed() const { return aspect >= Aspect::sandbox_probes; }
    /// Whether its values are names, any of which may differ by itself.
    [[nodiscard]] bool is_a_set() const {
        return direction != Direction::unknown &&
               (aspect < Aspect::filters || aspect == Aspect::namespaces ||
                aspect == Aspect::guarded_paths || aspect >= Aspect::mitigations ||
                (aspect >= Aspect::host_paths && aspect <= Aspect::steps));
    }
    /// What is none of the seven goes with user-ns, the nearest of them.
    [[nodiscard]] LayerId layer() const;
    bool operator==(const Difference&) const = default;
};

using Differences = std::vector<Difference>;

/// What `after` has gained and lost, and as unknown what differs and has no rule. It passes over
/// what either could not read, which `unread_in` gives.
Differences compare(const Posture& before, const Posture& after);

/// `posture`, less the limits and mitigations that it has only because the host gives them to all.
Posture without_inherited(Posture posture, const Posture& inherited, bool of_cgroup_alone = false);

/// The aspects in which a loss would not show, since they could not be read. `inherited` is a
/// canary's posture, and `lacking` are the layers that the host does not have.
Differences unread_in(const ThreadKinds& threads, const Posture& inherited,
                      const std::vector<LayerId>& lacking = {});

} // namespace stackrig
