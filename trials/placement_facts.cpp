#include "trials/placement_facts.hpp"

#include "host/child.hpp"
#include "host/files.hpp"
#include "host/hash.hpp"
#include "host/journal.hpp"
#include "host/process.hpp"
#include "layers/layer.hpp"
#include "policies/containers/application.hpp"
#include "policies/policy_file.hpp"
#include "runners/confinement.hpp"
#include "trials/exposure/setting_checks.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <sys/resource.h>

namespace stackrig {
namespace {

void note_filter(const SeccompRule& rule, Placed& placed) {
    // Each of these probes needs its call, and has no other way.
    constexpr std::array<std::pair<const char*, const char*>, 8> probed_calls{
        {{"bpf", "bpf"},
         {"io_uring_setup", "io_uring_setup"},
         {"userfaultfd", "userfaultfd"},
         {"keyctl_add_key", "add_key"},
         {"perf_event_open", "perf_event_open"},
         {"ptrace_traceme", "ptrace"},
         {"mount_tmpfs", "mount"},
         {"clone3", "clone3"}}};
    for (const auto& [name, call] : probed_calls) {
        if (rule.forbids(call)) {
            placed.forbidden_probes.emplace_back(name);
        }
    }
    placed.is_conditional = rule.profile != nullptr;
}

/// A sandbox whose root is not the host's would fail there, on its way to the rig's files.
std::string closed_folder() {
    for (fs::path folder = state_directory(); folder.has_relative_path();
         folder = folder.parent_path()) {
        if ((fs::status(folder).permissions() & fs::perms::others_exec) == fs::perms::none) {
            return folder;
        }
    }
    return {};
}

struct Report {
    bool reached = false;
    bool returned = false;
    std::optional<int> answer;
};

const std::string allowed = "allowed";

/// Nothing if the canary did not get as far as the call.
std::optional<std::string> ask_canary(const ControlCall& probe, const Confinement& confinement) {
    const Shared<Report> report;
    Child canary([&] {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        try {
            probe.prepare();
            confinement.apply();
        } catch (const Error&) {
            return 1;
        }
        report->reached = true;
        report->answer = probe.make();
        report->returned = true;
        return 0;
    });
    const auto exit = canary.wait(after(Seconds{120}));
    if (const auto answer = report->answer) {
        return *answer == 0 ? allowed : errno_text(*answer);
    }
    if (report->reached && !report->returned && exit && exit->signal == SIGSYS) {
        return exit->text();
    }
    return std::nullopt;
}

} // namespace

std::string id_of(const Placement& placement, const std::string& amendment) {
    const auto& [policy, route, runner] = placement;
    const Origin& origin = policy.origin;
    const LsmSource* source = source_of(policy.rule);
    Strings parts{route.name,
                  name_of(runner),
                  policy_table(policy.rule),
                  source == nullptr ? "" : source->text,
                  amendment,
                  origin.application ? origin.application->document : "",
                  std::to_string(static_cast<int>(origin.form))};
    for (const Strings& list : {origin.lines, origin.places, origin.drop_ins.names}) {
        parts.push_back(shell_line(list));
    }
    if (const auto* filter = std::get_if<SeccompRule>(&policy.rule)) {
        parts.push_back(fmt::format("{} {}", filter->action_name(), filter->spare_clone3));
    } else if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        parts.push_back(others->mount_namespace);
        for (const OtherSetting& each : others->settings) {
            parts.push_back(each.place + shell_line(each.lines));
        }
    }
    return sha256(shell_line(parts)).substr(0, 16);
}

Placed facts_of(const Placement& placement, const Engine& engine, bool preloaded) {
    const auto& [policy, route, runner] = placement;
    Placed placed{.layer = policy.layer(),
                  .route = route.name,
                  .for_sandbox = route.target() == PolicyTarget::sandbox,
                  .is_own_form = policy.origin.form == Origin::Form::own,
                  .is_users_field = users_lines(placement).has_value(),
                  .preloaded = preloaded ? source_of(policy.rule)->name : "",
                  .paths = paths_named_in({placement}),
                  .moves_cgroup = runner == Runner::direct && policy.layer() == LayerId::pids_max};
    if (const auto* filter = std::get_if<SeccompRule>(&policy.rule)) {
        note_filter(*filter, placed);
    }
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        placed.restricts =
            engine.loosened != nullptr &&
            std::ranges::any_of(others->settings, [&](const OtherSetting& each) {
                return each.is_in_baseline || (each.sets_user() && !engine.baseline_lacks_user);
            });
    }
    if (const auto* user_ns = std::get_if<UserNsRule>(&policy.rule)) {
        if (route.wraps_launch()) {
            placed.launch_map = {user_ns->range()};
        }
        if (user_ns->map == UserNsRule::Map::shifted && engine.shape != Engine::Shape::command &&
            engine.shape != Engine::Shape::service) {
            placed.closed_folder = closed_folder();
        }
    }
    return placed;
}

Workload question_about(const Rule& rule) {
    std::string key = layer_of(rule) == LayerId::seccomp ? "Seccomp" : "NoNewPrivs";
    std::string lacks = R"([ "$v" = 0 ])";
    if (const auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        key = "CapBnd";
        lacks = fmt::format("[ $((0x$v & {})) != 0 ]", cap_drop->dropped & ~cap_drop->regained);
    }
    const std::string boot_id = "/proc/sys/kernel/random/boot_id";
    return {
        fmt::format(R"(a=unknown; while read -r k v; do [ "$k" = {}: ] || continue; )"
                    R"({} && a=misses || a=satisfies; done </proc/self/status; read -r id <{}; )"
                    R"([ "$id" = {} ] && w=host || w=guest; echo "[reply $a $w]")",
                    key, lacks, boot_id, shell_quote(read_setting(boot_id))),
        ""};
}

Seen<Reply> reply_in(const std::string& output) {
    for (const Fit fit : {Fit::misses, Fit::unknown, Fit::satisfies}) {
        for (const bool on_host : {true, false}) {
            if (contains(output,
                         fmt::format("[reply {} {}]", word_for(fit), on_host ? "host" : "guest"))) {
                return Reply{fit, on_host};
            }
        }
    }
    return Gap::not_recorded;
}

Workload in_place_of_shell(const Workload& workload) {
    Workload alone = workload.or_default();
    alone.in_place = true;
    // The default workload stands for any code, and so for code that forks and runs a program.
    if (workload.command.empty()) {
        alone.command = "/bin/sh -c " + shell_quote(alone.command) + " && :";
    }
    return alone;
}

Control run_control(const Rule& rule, const std::string& id) {
    const auto probe = layer(layer_of(rule)).control_call(rule);
    if (!probe) {
        return {Control::Result::no_probe, {}, {}, {}};
    }
    const auto without = ask_canary(*probe, Confinement({}, id));
    const auto with = ask_canary(*probe, Confinement({rule}, id));
    if (layer_of(rule) == LayerId::pids_max) {
        sweep(id);
    }
    const bool bites = without == allowed && with && with != allowed;
    const std::string lost = "the canary did not reach the call";
    return {.result = bites ? Control::Result::bites : Control::Result::does_not_bite,
            .call = probe->call,
            .without = without.value_or(lost),
            .with = with.value_or(lost)};
}

} // namespace stackrig
