#include "inspect/reading.hpp"

#include "host/cgroups.hpp"
#include "host/files.hpp"
#include "host/mounts.hpp"
#include "layers/capabilities.hpp"
#include "layers/layer.hpp"
#include "layers/thread.hpp"
#include "results/grading.hpp"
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
    const std::string stat = process.read("stat");
    const Strings fields = split(stat.substr(stat.rfind(')') + 1));
    constexpr std::size_t start_time = 19;
    return fmt::format("{}/{}/{}", boot, process.pid(),
                       fields.size() > start_time ? fields[start_time] : "");
}

std::vector<Mount> mounts_of(pid_t pid) {
    return parse_mountinfo(read_or_empty(proc_path(pid) / "mountinfo"));
}

/// The host's mounts by their file system, since it has some for each container.
class HostMounts {
public:
    HostMounts() {
        for (const Mount& mount : current_mounts()) {
            by_device_[mount.device].push_back(mount);
        }
    }

    void add_privileged(pid_t pid, Strings& found) {
        for (const Mount& mount : mounts_of(pid)) {
            for (const std::string& path : privileged_mounts({mount}, by_device_[mount.device])) {
                add_once(found, path);
            }
        }
    }

private:
    std::map<std::string, std::vector<Mount>> by_device_;
};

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

/// The trial of one policy, whose evidence goes into `evidence`.
Trial hold_to_policy(const Policy& policy, const Reading& reading, Evidence& evidence) {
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
                              .read_back = ReadBacks{read_back(policy, reading)}}}});
    return trial;
}

std::vector<Cell> cells_at_rest(const Reading& reading, const Thread& inherited,
                                const std::vector<Policy>& policies, Evidence& evidence) {
    const Threads threads = threads_of(reading.engine);
    std::vector<Cell> cells =
        mapped(all_layers, [&](LayerId id) { return cell_at_rest(id, threads, inherited); });
    for (const Policy& policy : policies) {
        if (policy.layer() == LayerId::settings && cells.size() == all_layers.size()) {
            cells.emplace_back().layer = LayerId::settings;
            cells.back().at_rest = true;
        }
        cells.at(static_cast<std::size_t>(policy.layer()))
            .trials.push_back(hold_to_policy(policy, reading, evidence));
    }
    return cells;
}

} // namespace

Results audit(const std::vector<RunningSandbox>& sandboxes, const std::vector<Policy>& policies,
              bool with_filters) {
    Results results{.hosts = {describe_host()}, .cells = {}};
    HostRecord& host = results.hosts[0];
    std::ranges::transform(policies, std::back_inserter(host.policies), policy_record);
    const Thread inherited = host_posture();
    HostMounts mounts;
    std::map<std::string, int> uses;
    for (const auto& [engine, own_name, pid, has_guest, helpers] : sandboxes) {
        const auto process = Process::open(pid);
        auto posture = process ? read_posture(*process) : std::nullopt;
        if (posture && with_filters) {
            read_filters(*posture);
        }
        if (!posture || !process || posture->threads.empty()) {
            continue;
        }
        EngineRecord& record = host.engines.emplace_back();
        record.name = engine.empty() ? own_name : fmt::format("{} {}", engine, own_name);
        const int use = ++uses[record.name];
        record.name += use == 1 ? "" : fmt::format(" #{}", use);
        record.inherited = static_cast<const Posture&>(inherited);
        add_kinds(record.postures, Role::engine, *posture);
        RunningRecord& running =
            record.running.emplace(RunningRecord{engine, pid, instance_of(*process), {}});
        if (posture->threads.front().mounts) {
            mounts.add_privileged(pid, running.privileged_mounts);
            const std::vector<Mount> own = mounts_of(pid);
            running.read_only_mounts = points_mounted(own, false);
            running.writable_mounts = points_mounted(own, true);
        }
        running.device_rules = device_rules_of(*process);
        for (const pid_t helper : helpers) {
            mounts.add_privileged(helper, running.privileged_mounts);
        }
        for (Cell& cell : cells_at_rest({.engine = {*posture}, .in_guest = has_guest}, inherited,
                                        policies, record.evidence)) {
            cell.engine = record.name;
            cell.host = host.name;
            results.cells.push_back(std::move(cell));
        }
    }
    judge_again(results);
    return results;
}

} // namespace stackrig
