#include "trials/read_back.hpp"

#include "host/systemd.hpp"
#include "layers/filter_profile.hpp"
#include "layers/layer.hpp"
#include "layers/seccomp_demand.hpp"
#include "layers/thread.hpp"
#include "results/grading.hpp"
#include "trials/exposure/setting_checks.hpp"
#include "trials/promise_checks.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Fit fit_of(const Rule& rule, const Thread& thread) {
    const LayerId id = layer_of(rule);
    return thread.was_read(id) ? layer(id).fit(rule, thread) : Fit::unknown;
}

/// Empty if the posture says it all.
std::string remark_on(const Rule& rule, const Thread& thread) {
    const auto* seccomp = std::get_if<SeccompRule>(&rule);
    return seccomp == nullptr ? "" : remark_on_filters(*seccomp, thread);
}

/// Whether some run of the baseline may have met the rule in every thread.
bool baseline_met(Rule rule, const Baseline& baseline) {
    // A user namespace alone must not make it look as if a capability had been dropped.
    if (auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        cap_drop->dropped &= ~cap_drop->regained;
    }
    return std::ranges::any_of(baseline.runs, [&](const Attempt& run) {
        return std::ranges::all_of(run.settled_threads(), [&](const Thread& thread) {
            const Fit fit = fit_of(rule, thread);
            return fit == Fit::satisfies || fit == Fit::unknown;
        });
    });
}

/// How the threads that must carry a policy stand to it. `before` are those of the baseline.
ReadBack survey(const Policy& policy, const Attempt& attempt, const Threads& before,
                bool binds_workload) {
    const Rule& rule = policy.rule;
    const LayerId id = layer_of(rule);
    if (const auto supported = layer(id).host_supports(); !supported) {
        return {.unsupported = supported.error()};
    }
    ReadBack read{.on_top = true};
    std::map<Fit, std::pair<const Thread*, ThreadFit>> examples;
    // A thread counts only if it carried the policy every time that it was read.
    std::map<pid_t, bool> covered;
    for (const Reading& reading : attempt.readings) {
        for (const ProcessPosture& process : reading.engine) {
            const bool descends =
                attempt.traced && process.pid != attempt.readings[0].engine[0].pid;
            for (const Thread& thread : process.threads) {
                const Fit fit = fit_of(rule, thread);
                read.on_top =
                    read.on_top && thread.was_read(id) && layer(id).adds(rule, thread, before);
                examples[fit] = {
                    &thread, {fit, Role::engine, descends ? printable(process.program) : "", {}}};
                covered.try_emplace(thread.id, true).first->second &= fit == Fit::satisfies;
            }
        }
        for (const ProcessPosture& process : reading.workload) {
            for (const Thread& thread : process.threads) {
                if (const Fit fit = fit_of(rule, thread); binds_workload) {
                    examples.try_emplace(fit, &thread, ThreadFit{fit, Role::workload, {}, {}});
                }
            }
        }
    }
    for (const auto& [fit, example] : examples) {
        ThreadFit& told = read.fits.emplace_back(example.second);
        told.carries = printable(posture_text(id, *example.first));
        const bool is_explained = fit == Fit::misses && !policy.origin.doubt.empty();
        if (fit != Fit::satisfies) {
            told.lacks =
                printable(is_explained ? policy.origin.doubt : remark_on(rule, *example.first));
        }
    }
    read.threads = {
        static_cast<int>(std::ranges::count(covered, true, &std::pair<const pid_t, bool>::second)),
        static_cast<int>(covered.size())};
    return read;
}

/// A container's profile takes the place of another, whose arguments the user chose as freely. So
/// these are compared whole, and not only by the values that a posture holds.
Strings freed_by_replacement(const Placement& placement, const Threads& before,
                             const Attempt& attempt) {
    const Threads after = attempt.settled_threads();
    if (placement.policy.layer() != LayerId::seccomp ||
        placement.route.target() != PolicyTarget::sandbox || before.empty() || after.empty() ||
        attempt.readings.back().in_guest || !before[0].filters || !after[0].filters) {
        return {};
    }
    return arguments_freed(*before[0].filters, *after[0].filters);
}

/// What a setting's state is read from: a launch's threads, or else the probe's answers.
struct SettingSource {
    const Attempt* attempt = nullptr;
    Observations answers = {};
};

std::optional<SettingState> state_in(const SettingSource& source, const SettingsRule& rule,
                                     const OtherSetting& setting) {
    const Threads threads =
        source.attempt == nullptr ? Threads{} : source.attempt->settled_threads();
    if (setting.lines.empty() && setting.promise.kind == Promise::Kind::none) {
        return state_of_setting(rule, setting.key, source.answers, threads);
    }
    // A guest's IDs and mounts are not those of the process that runs it.
    const bool in_guest = source.attempt != nullptr && source.attempt->readings.back().in_guest &&
                          setting.promise.kind != Promise::Kind::selinux_level;
    return state_of_promise(setting.promise, in_guest ? Threads{} : threads);
}

/// Most settings only take away, or change what a snapshot holds. These act where none looks.
bool may_loosen_unseen(const SettingsRule& rule, const OtherSetting& setting) {
    static const std::map<std::string, std::string> exceptions_to{
        {"IPAddressAllow", "IPAddressDeny"}, {"SocketBindAllow", "SocketBindDeny"}};
    static const Strings lists =
        split("IPAddressDeny SocketBindDeny RestrictNetworkInterfaces "
              "RestrictFileSystems IPIngressFilterPath IPEgressFilterPath");
    if (const auto denial = exceptions_to.find(setting.key); denial != exceptions_to.end()) {
        return std::ranges::count(rule.settings, denial->second, &OtherSetting::key) == 0;
    }
    // A list that is left empty takes the unit's own away.
    const auto last = std::ranges::find(rule.settings.rbegin(), rule.settings.rend(), setting.key,
                                        &OtherSetting::key);
    return setting.may_loosen || (has(lists, setting.key) && last->value.empty()) ||
           contains(lower_case(setting.key), "sysctl") || setting.key.ends_with("netDevices");
}

ReadBack read_settings(const SettingsRule& rule, const SettingSource& before,
                       const SettingSource& after) {
    ReadBack read;
    for (const OtherSetting& each :
         filtered(rule.settings, std::not_fn(&OtherSetting::is_in_baseline))) {
        if (!each.absent_source.empty()) {
            add_once(read.absent_sources, each.absent_source);
        }
        // The lines of one of systemd's keys add up to one setting.
        if (each.promise.kind != Promise::Kind::none ||
            std::ranges::count(read.settings, each.key, &SettingSeen::key) == 0) {
            const bool is_impossible =
                each.kind == OtherSetting::Kind::impossible && !each.value.empty();
            read.settings.push_back(
                {each.key, each.kind == OtherSetting::Kind::confines, each.is_of_the_cgroup(),
                 state_in(before, rule, each), state_in(after, rule, each),
                 is_impossible ? printable(each.place + ": " + each.key + ": " + each.value) : "",
                 may_loosen_unseen(rule, each)});
        }
    }
    return read;
}

/// The cgroups of the units that a drop-in is for.
class UnitCgroups {
public:
    explicit UnitCgroups(const std::string& unit) : name_(unit) {
        // A service may be known by an alias.
        if (unit.ends_with(".service")) {
            const fs::path cgroup = Systemd::connection().property(unit, "Service", "ControlGroup");
            name_ = cgroup.empty() ? name_ : cgroup.filename();
        }
    }

    [[nodiscard]] bool holds(const std::string& cgroup) const {
        const std::string stem = name_.stem();
        const bool is_prefix = stem.ends_with('-') || stem.ends_with('@');
        return std::ranges::any_of(fs::path(cgroup), [&](const fs::path& part) {
            return part == name_ || (is_prefix && part.native().starts_with(stem) &&
                                     part.extension() == name_.extension());
        });
    }

private:
    fs::path name_;
};

} // namespace

ReadBacks read_back(const Engine& engine, const Stack& stack, const Attempt& attempt,
                    const Baseline& baseline) {
    Threads before;
    for (const Attempt& run : baseline.runs) {
        append(before, run.settled_threads());
    }
    ReadBacks all;
    for (const Placement& placement : stack) {
        if (const auto* others = std::get_if<SettingsRule>(&placement.policy.rule)) {
            ReadBack& read =
                all.emplace_back(read_settings(*others, {&baseline.runs.at(0)}, {&attempt}));
            // Settings that confine nothing are tried without systemd too.
            read.reach = std::ranges::any_of(read.settings, &SettingSeen::confines)
                             ? reach_of(placement.route, attempt)
                             : UnitReach{.descends = true, .known = true};
            continue;
        }
        // Where `exec` is a command of its own, a layer around `start` was never meant for it.
        const bool binds_workload = engine.shape == Engine::Shape::one_shot ||
                                    placement.route.target() == PolicyTarget::sandbox;
        ReadBack& read =
            all.emplace_back(survey(placement.policy, attempt, before, binds_workload));
        read.baseline_met = baseline_met(placement.policy.rule, baseline);
        read.freed_arguments = freed_by_replacement(placement, before, attempt);
        read.findings = findings_on(placement, attempt, baseline, binds_workload);
    }
    return all;
}

ReadBack read_back(const Policy& policy, const Reading& reading, const Observations& answers) {
    Attempt attempt;
    attempt.readings = {reading};
    const auto* others = std::get_if<SettingsRule>(&policy.rule);
    if (others == nullptr) {
        return survey(policy, attempt, {}, false);
    }
    SettingsRule asked = *others;
    std::erase_if(asked.settings, [](const OtherSetting& each) {
        return each.kind == OtherSetting::Kind::lifts || each.only_gives;
    });
    return read_settings(asked, {}, {reading.in_guest ? nullptr : &attempt, answers});
}

ReadBacks probed_settings(const Stack& stack, const ProbeRun& before, const ProbeRun& after) {
    const auto source = [](const ProbeRun& run) {
        return SettingSource{nullptr, run.sides.contains(Side::engine) ? run.sides.at(Side::engine)
                                                                       : Observations{}};
    };
    ReadBacks all;
    for (const Placement& placement : stack) {
        const auto* others = std::get_if<SettingsRule>(&placement.policy.rule);
        all.push_back(others == nullptr ? ReadBack{}
                                        : read_settings(*others, source(before), source(after)));
    }
    return all;
}

void note_posture(Cell& cell, const Threads& threads, const Thread& inherited) {
    const LayerId id = cell.layer.id;
    const auto was_read = [&](const Thread& thread) { return thread.was_read(id); };
    if (!was_read(inherited) || !std::ranges::all_of(threads, was_read)) {
        return;
    }
    cell.inherited = posture_text(id, inherited);
    for (const Thread& thread : threads) {
        ++cell.threads.total;
        cell.threads.covered += layer(id).applied(thread, inherited) ? 1 : 0;
        add_once(cell.posture, printable(posture_text(id, thread)));
        if (const auto caveat = caveat_on(id, thread)) {
            add_once(cell.findings, *caveat);
        }
    }
    cell.applied = applied_from(cell.threads);
}

UnitReach reach_of(const Route& route, const Attempt& attempt) {
    const auto confined = route.kind->confined_unit(attempt.sandbox_id);
    if (!confined) {
        return {.descends = true, .known = true};
    }
    const UnitCgroups cgroups(*confined);
    const auto inside = [&](const std::string& cgroup) { return cgroups.holds(cgroup); };
    UnitReach reach{route.wraps_launch() ? "the launch's unit" : *confined, {}, true, true};
    for (const Reading& reading : attempt.readings) {
        for (const ProcessPosture& process : reading.engine) {
            const std::string own = process.cgroups.empty() ? "" : process.cgroups.front();
            reach.known = reach.known && !own.empty();
            reach.outside = own.empty() || inside(own) ? reach.outside : own;
            reach.descends = reach.descends && std::ranges::any_of(process.cgroups, inside);
        }
    }
    return reach;
}

} // namespace stackrig
