#include "reports/reasons.hpp"

#include "layers/filter_profile.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// The most dangerous come first, and a 32-bit call only if its native twin is not there.
Strings in_order_of_danger(const Difference& difference) {
    static const Strings foremost =
        split("CAP_SYS_ADMIN CAP_SYS_MODULE CAP_SYS_PTRACE CAP_SYS_RAWIO CAP_BPF CAP_NET_ADMIN "
              "CAP_DAC_READ_SEARCH io_uring_setup bpf add_key keyctl userfaultfd perf_event_open "
              "unshare mount setns clone3");
    Strings names = difference.values;
    std::erase_if(names, [&](const std::string& name) {
        return !is_native_call(name) && has(difference.values, name.substr(name.find(':') + 1));
    });
    std::ranges::stable_sort(names, {}, [](const std::string& name) {
        return std::pair(!is_native_call(name), std::ranges::find(foremost, name));
    });
    return names;
}

std::string allowance_text(const Finding& finding) {
    constexpr std::size_t most = 8;
    if (finding.values.empty()) {
        return "the rig's own policy, since none that was given works";
    }
    return fmt::format("had to allow {}{}{}", first_few(finding.values, most),
                       finding.layer == LayerId::pids_max ? " tasks" : "",
                       lets_domain_escape(finding)
                           ? "; a process that may start a unit can escape its domain"
                           : "");
}

std::string what_differs(const Difference& difference, std::size_t most) {
    using Aspect = Difference::Aspect;
    if (difference.direction == Difference::Direction::unknown) {
        return difference.aspect == Aspect::filters ? "its filters were only counted, and not read"
               : difference.aspect == Aspect::other_facts
                   ? "its " + first_few(difference.values) +
                         " has changed, and the rig cannot tell whether for the worse"
                   : word_for(difference.aspect) + " could not be read";
    }
    const bool lost = difference.is_loss();
    const std::string names =
        difference.is_a_set() ? first_few(in_order_of_danger(difference), most) : "";
    const std::string move = join(difference.values, " to ");
    switch (difference.aspect) {
    case Aspect::bounding_set:
        return fmt::format("its bounding set {} {}", lost ? "gains" : "drops", names);
    case Aspect::held_capabilities:
        return fmt::format("it {} holds {}", lost ? "now" : "no longer", names);
    case Aspect::syscalls:
    case Aspect::arguments:
        return fmt::format("its filters now {} {}", lost ? "allow" : "refuse", names);
    case Aspect::argument_checks:
        return fmt::format("its filters {} check the arguments of {}", lost ? "no longer" : "now",
                           names);
    case Aspect::filters:
        return "its number of filters goes from " + move;
    case Aspect::apparmor:
        return "its AppArmor label goes from " + move;
    case Aspect::selinux:
        return "its SELinux domain goes from " + move;
    case Aspect::pids_max:
        return "its pids limit goes from " + move;
    case Aspect::uid:
        return "its UID on the host goes from " + move +
               (!lost ? ""
                : has(split(difference.values.back(), "/"), "0")
                    ? ", which is root"
                    : ", which is its launcher's, or root of its namespace");
    case Aspect::gid:
        return "its groups on the host go from " + move + (lost ? ", with root's" : "");
    case Aspect::id_map:
        return "its ID map goes from " + move + (lost ? ", which holds host root" : "");
    case Aspect::namespaces:
        return fmt::format("it now {} {} namespace", lost ? "shares its launcher's" : "has its own",
                           names);
    case Aspect::guarded_paths:
        return fmt::format("it {} has a read-only mount or a mask on {}",
                           lost ? "no longer" : "now", names);
    case Aspect::host_paths:
        return fmt::format("it can {} reach {}{}", lost ? "now" : "no longer",
                           names.starts_with(container_root) ? "" : "the host's ", names);
    case Aspect::mount_options:
        return fmt::format("its mounts {} {}", lost ? "lose" : "gain", names);
    case Aspect::held_namespaces:
        return fmt::format("it {} holds a descriptor into the host's {} namespace",
                           lost ? "now" : "no longer", names);
    case Aspect::descriptors:
        return fmt::format("it {} holds a descriptor of {}", lost ? "now" : "no longer", names);
    case Aspect::limits:
        return fmt::format("it has a {} {}", lost ? "higher" : "lower", names);
    case Aspect::devices:
        return fmt::format("its device rules {} allow {}", lost ? "now" : "no longer", names);
    case Aspect::groups:
        return fmt::format("it has {} the group {}", lost ? "joined" : "left", names);
    case Aspect::steps:
        return "it carried on when a step of its confinement was refused: " + names;
    case Aspect::landlock:
        return "its number of Landlock layers goes from " + move;
    case Aspect::umask:
        return "its umask goes from " + move;
    case Aspect::mitigations:
    case Aspect::other_facts:
        return fmt::format("it {} its {} protection", lost ? "loses" : "gains", names);
    case Aspect::guests_powers:
        return fmt::format("its workload {} {}", lost ? "gains" : "drops", names);
    case Aspect::no_new_privs:
        return lost ? "it loses no_new_privs" : "it gains no_new_privs";
    case Aspect::guest:
        return lost ? "its workload now runs on the host's kernel, and not in a guest"
                    : "its workload now runs in a guest";
    case Aspect::sandbox_probes:
        return "code in the sandbox can now reach " + names;
    case Aspect::engine_probes:
        return "its process can now reach " + names;
    case Aspect::root_directory:
        break;
    }
    if (!difference.values.empty()) {
        return lost ? "its root is now only a chroot, with the rest of the tree above it"
                    : "its root is no longer only a chroot";
    }
    return lost ? "it now shares its launcher's root directory"
                : "it now has its own root directory";
}

} // namespace

bool lets_domain_escape(const Finding& finding) {
    // SELinux does not tell a scope from a service, which may ask for any domain.
    return finding.kind == Finding::Kind::had_to_allow &&
           std::ranges::any_of(finding.values, [](const std::string& each) {
               return each.ends_with(":system start");
           });
}

std::string finding_text(const Finding& finding) {
    using Kind = Finding::Kind;
    std::string values = first_few(finding.values);
    const std::string layer = finding.layer ? name_of(*finding.layer) : "";
    switch (finding.kind) {
    case Kind::host_root:
        return "root stays host root";
    case Kind::capabilities_in_namespace:
        return "the engine's capabilities count only inside its own user namespace";
    case Kind::side_effect:
        return "applying this also changes the engine's " + layer;
    case Kind::label_replaced:
        return "the policy replaces the label " + join(finding.values, " with ");
    case Kind::helper_lacks:
        return "helper processes that lack it: " + values;
    case Kind::unpaired_threads:
        return "threads that run only with the stack, or only without it: " + values;
    case Kind::io_uring_open:
        return "io_uring is still allowed, and can do the work of " + values +
               "; deny io_uring_setup too";
    case Kind::engine_alone:
        return values.empty()
                   ? "the layer binds the engine, and not the code in its guest"
                   : "the layer binds the engine, and not the workload that `exec` starts";
    case Kind::other_calls_open:
        return finding.values.empty()
                   ? ""
                   : fmt::format(
                         "the work of {} can still be done with {}; deny those too",
                         finding.values.front(),
                         join(Strings(finding.values.begin() + 1, finding.values.end()), ", "));
    case Kind::entry_32bit_open:
        return "the 32-bit entry still allows " + values +
               "; deny those too, or the whole architecture";
    case Kind::merged_with_own:
        return "the policy was joined with the engine's own filter, since this route would replace "
               "that";
    case Kind::at_rest:
        return "no layer was tried";
    case Kind::no_control:
        return "the policy forbids no call that is harmless to try, so it was only read back";
    case Kind::exit_status_only:
        return "the workload was judged by its exit status only";
    case Kind::label_preloaded:
        return "the policy's label was loaded already, so that was tried, and not the text of " +
               values;
    case Kind::first_launches_only:
        return "only first launches were tried, since even with no layer the engine fails " +
               values;
    case Kind::stop_not_tried:
        return "the service's stop was not tried, since that would stop " + values;
    case Kind::other_lsm:
        return fmt::format("{} is this host's LSM, so the policy's {} was left out", layer, values);
    case Kind::had_to_allow:
        return allowance_text(finding);
    case Kind::still_open:
        return "primitives still open to the engine's process: " +
               (values.empty() ? "none" : join(finding.values, ", "));
    case Kind::not_probed:
        return "the probe cannot tell what else is open" +
               (finding.values.empty() ? "" : ": " + join(finding.values, ", "));
    case Kind::launch_only:
        return std::string(
                   "not reached by the launch; add the engine's other routes to its file: ") +
               (finding.layer == LayerId::pids_max
                    ? "its flags, its config.json, or the scope, slice or cgroup that it runs in"
                    : "its flags, its config.json, its daemon's settings, or the service that it "
                      "descends from");
    case Kind::functions_lost:
        return "code inside can no longer use " + join(finding.values, ", ");
    case Kind::task_peak:
        return "tasks peaked at " + join(finding.values, " of ");
    case Kind::guest_unwatched:
        return "deaths and refused calls in the guest were seen only if the guest reported them";
    case Kind::ran_with_tests:
        return replace_all(
            replace_all(values, ", health check, ", " ran with its health check and the "), ", ",
            " ran with its ");
    case Kind::ran_as_job:
        return values + " is a job, and was judged by its exit status";
    case Kind::only_stayed_up:
        return values + " has no health check, so it only had to stay up and stop cleanly";
    case Kind::application_not_run:
        return "the application was not run";
    case Kind::unhardened:
        return "these have no security field, and so were not checked: " + values;
    case Kind::lacks:
        return "the application lacks " + join(finding.values, "; ");
    case Kind::sandbox_may_be_off:
        return values + " is refused even without the hardening, so a sandbox inside may be off";
    case Kind::unverified:
        return values;
    case Kind::tried_without:
        break;
    }
    return "tried without " + values + ", since the whole stack fails";
}

std::string difference_text(const Difference& difference, std::size_t most) {
    const std::string programs = first_few(difference.programs, 3);
    return printable((programs.empty() ? "" : programs + ": ") + what_differs(difference, most));
}

std::string differences_text(const Differences& differences, std::size_t most) {
    Strings parts;
    const Strings* programs = nullptr;
    for (const Difference& each : differences) {
        const bool named = programs != nullptr && *programs == each.programs;
        parts.push_back(named ? printable(what_differs(each, most)) : difference_text(each, most));
        programs = &each.programs;
    }
    return join(parts, "; ");
}

} // namespace stackrig
