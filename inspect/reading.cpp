#include "inspect/reading.hpp"

#include "host/files.hpp"
#include "host/mount_views.hpp"
#include "host/mounts.hpp"
#include "host/systemd.hpp"
#include "host/wait.hpp"
#include "inspect/neighbours.hpp"
#include "inspect/unit_settings.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "layers/thread.hpp"
#include "results/grading.hpp"
#include "trials/exposure/program.hpp"
#include "trials/read_back.hpp"
#include "trials/rig.hpp"
#include "trials/trial.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

/// With no launch to repeat there is no canary. What PID 1 has, everything has from the host.
Thread host_posture() {
    const auto init = Process::open(1);
    const auto posture = init ? read_posture(*init) : std::nullopt;
    Thread thread;
    thread.capabilities.bounding = all_capabilities();
    if (posture) {
        thread = posture->threads.front();
    }
    // PID 1 may hold a capability that its bounding set keeps from every other process.
    Posture::Capabilities& sets = thread.capabilities;
    sets = {.permitted = sets.permitted & sets.bounding,
            .effective = sets.effective & sets.bounding,
            .bounding = sets.bounding};
    // The namespace is measured from the rig's own, so PID 1's is not needed.
    thread.unread.clear();
    return thread;
}

std::string instance_of(const Process& process) {
    static const std::string boot = read_setting("/proc/sys/kernel/random/boot_id");
    return fmt::format("{}/{}/{}", boot, process.pid(),
                       parse_stat(process.read("stat")).value_or(TaskStat{}).start_ticks);
}

/// Nothing if it has ended.
std::optional<ProcessPosture> read_running(pid_t pid, bool with_filters,
                                           const Neighbours& neighbours) {
    const auto process = Process::open(pid);
    auto posture = process ? read_posture(*process) : std::nullopt;
    if (posture && with_filters) {
        read_filters(*posture);
    }
    if (!posture || posture->threads.empty()) {
        return std::nullopt;
    }
    neighbours.note_in(*posture);
    return posture;
}

/// Whether a process was sent into a sandbox for a moment, as a health check is, with no more
/// capabilities than the sandbox may have started with. It gets a few seconds to end.
bool ends_as_a_visitor(pid_t pid, const ProcessPosture& sandbox) {
    constexpr Seconds longest_visit{10};
    const Thread& host = sandbox.threads.front();
    const auto process = Process::open(pid);
    const auto stat = process ? parse_stat(process->read("stat")) : std::nullopt;
    const auto own = read_thread(task_directory(pid));
    if (!stat || !own || has(ancestors_of(proc_path(pid)), proc_path(sandbox.pid))) {
        return false;
    }
    const CapabilitySet given = host.capabilities.reachable() | usual_container_capabilities();
    const auto left = stat->started() + longest_visit - std::chrono::system_clock::now();
    return (own->user_ns.depth > host.user_ns.depth ||
            (own->capabilities.reachable() & ~given) == 0) &&
           wait_readable({process->fd()}, Clock::now() + left);
}

void note_mounts(const Posture& thread, RunningRecord& running) {
    for (const std::string& path :
         thread.mounts&& thread.around ? privileged_mounts(thread.around->mounts) : Strings{}) {
        add_once(running.privileged_mounts, path);
    }
    // A sysfs of the sandbox's own still sets the host's kernel.
    if (thread.mounts && has(thread.mounts->writable, "/sys")) {
        add_once(running.privileged_mounts, std::string("/sys"));
    }
}

Cell cell_at_rest(LayerId id, const Threads& threads, const Thread& inherited) {
    Cell cell;
    cell.layer = id;
    note_posture(cell, threads, inherited);
    conclude(cell);
    cell.at_rest = true;
    cell.why = {Reason::Kind::at_rest};
    if (const auto supported = layer(id).host_supports();
        !supported && cell.applied == Applied::unknown) {
        cell.label = Label::skipped;
        cell.why = {Reason::Kind::cannot_try, {supported.error()}};
    } else if (cell.applied == Applied::unknown) {
        cell.why = {geteuid() == 0 ? Reason::Kind::layer_unread : Reason::Kind::needs_root};
    }
    return cell;
}

/// Whether the policy is meant for the code in a sandbox, which a guest would hide.
bool is_for_code_inside(const Policy& policy) {
    return (policy.origin.is_a_containers() ||
            policy.origin.form == Origin::Form::seccomp_profile) &&
           has(std::array{LayerId::seccomp, LayerId::no_new_privs, LayerId::cap_drop},
               policy.layer());
}

/// The trial of one policy, whose evidence goes into `evidence`. With a `unit`, its settings are
/// probed.
Trial hold_to_policy(const Policy& policy, const Reading& reading, const std::string& unit,
                     Evidence& evidence) {
    const bool is_probed = !unit.empty() && policy.layer() == LayerId::settings &&
                           policy.origin.is_systemds() && can_probe();
    const Observations answers =
        is_probed ? probe_unit_settings(unit, reading.engine.front(), policy) : Observations{};
    Trial trial;
    trial.route = "running";
    trial.policy = policy.name;
    trial.policy_files = policy.files;
    trial.places = lines_of(policy);
    trial.subject.stack = {std::to_string(evidence.placed.size())};
    evidence.placed[trial.subject.stack[0]] = {
        .layer = policy.layer(), .route = trial.route, .for_sandbox = is_for_code_inside(policy)};
    evidence.add({.purpose = Purpose::running,
                  .stack = trial.subject.stack,
                  .starts = {{.end = End::passed,
                              .snapshot = Snapshot{.threads = {}, .in_guest = reading.in_guest},
                              .read_back = ReadBacks{read_back(policy, reading, answers)}}}});
    return trial;
}

std::vector<Cell> cells_at_rest(const Reading& reading, const Thread& inherited,
                                const std::vector<Policy>& policies, const std::string& unit,
                                Evidence& evidence) {
    const Threads threads = threads_of(reading.engine);
    std::vector<Cell> cells =
        mapped(all_layers, [&](LayerId id) { return cell_at_rest(id, threads, inherited); });
    for (const Policy& policy : policies) {
        if (policy.layer() == LayerId::settings && cells.size() == all_layers.size()) {
            cells.emplace_back().layer = LayerId::settings;
            cells.back().at_rest = true;
        }
        cells.at(static_cast<std::size_t>(policy.layer()))
            .trials.push_back(hold_to_policy(policy, reading, unit, evidence));
    }
    return cells;
}

} // namespace

std::map<std::string, std::string> traceless_settings_of(const std::string& unit) {
    const UnitProperties properties = UnitProperties::of(unit);
    std::map<std::string, std::string> settings;
    for (const std::string& key :
         split("MemoryDenyWriteExecute SecureBits KeyringMode IPAddressAllow IPAddressDeny "
               "IPIngressFilterPath IPEgressFilterPath SocketBindAllow SocketBindDeny "
               "RestrictNetworkInterfaces RestrictFileSystems")) {
        // systemd keeps some lists in no order.
        Strings words = split(properties[key]);
        std::ranges::sort(words);
        settings[key] = printable(join(words, " "));
    }
    return settings;
}

Results audit(const std::vector<RunningSandbox>& sandboxes, const std::vector<Policy>& policies,
              bool with_filters, const std::string& unit) {
    Results results{.hosts = {describe_host()}, .cells = {}};
    HostRecord& host = results.hosts[0];
    std::ranges::transform(policies, std::back_inserter(host.policies), policy_record);
    const Thread inherited = host_posture();
    const Neighbours neighbours;
    std::map<std::string, int> uses;
    for (const auto& [engine, own_name, pid, has_guest, helpers, members, signatures, settings] :
         sandboxes) {
        const auto process = Process::open(pid);
        const auto posture = read_running(pid, with_filters, neighbours);
        if (!posture || !process) {
            continue;
        }
        EngineRecord& record = host.engines.emplace_back();
        record.name = engine.empty() ? own_name : fmt::format("{} {}", engine, own_name);
        const int use = ++uses[record.name];
        record.name += use == 1 ? "" : fmt::format(" #{}", use);
        record.inherited = static_cast<const Posture&>(inherited);
        add_kinds(record.postures, Role::engine, *posture);
        for (ThreadKind& kind : record.postures) {
            kind.posture.facts.insert(settings.begin(), settings.end());
        }
        RunningRecord& running =
            record.running.emplace(RunningRecord{engine, pid, instance_of(*process), {}});
        running.signatures = signatures;
        if (posture->threads.front().mounts) {
            const std::vector<Mount> own = parse_mountinfo(process->read("mountinfo"));
            running.read_only_mounts = points_mounted(own, false);
            running.writable_mounts = points_mounted(own, true);
        }
        Reading reading{.engine = {*posture}, .in_guest = has_guest};
        for (const pid_t other : has_guest ? helpers : members) {
            if (!has_guest && ends_as_a_visitor(other, *posture)) {
                continue;
            }
            if (const auto seen = read_running(other, with_filters, neighbours)) {
                add_kinds(record.postures, has_guest ? Role::helper : Role::workload, *seen);
                (has_guest ? reading.helpers : reading.engine).push_back(*seen);
            }
        }
        for (const ThreadKind& kind : record.postures) {
            note_mounts(kind.posture, running);
        }
        for (Cell& cell : cells_at_rest(reading, inherited, policies, with_filters ? unit : "",
                                        record.evidence)) {
            cell.engine = record.name;
            cell.host = host.name;
            results.cells.push_back(std::move(cell));
        }
    }
    judge_again(results);
    return results;
}

} // namespace stackrig
