#include "trials/settings_reach.hpp"

#include "host/systemd.hpp"
#include "trials/container_fields.hpp"
#include "trials/exposure/setting_checks.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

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

/// Where the engine's processes are, seen from the unit that has the settings.
struct Reach {
    std::string unit;
    /// The cgroup of one that has left the unit's.
    std::string outside = {};
    bool descends = true;
    /// Whether the cgroups could be read at all.
    bool known = true;
};

Reach reach_of(const Route& route, const Attempt& attempt) {
    const auto confined = route.kind->confined_unit(attempt.sandbox_id);
    if (!confined) {
        return {};
    }
    const UnitCgroups cgroups(*confined);
    const auto inside = [&](const std::string& cgroup) { return cgroups.holds(cgroup); };
    Reach reach{route.wraps_launch() ? "the launch's unit" : *confined};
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

const std::string accepted = "accepted by the route, and not read back from the engine";

/// `had` is the state with no stack. Both are missing if the rig has no check for the setting.
SettingResult judge_setting(const OtherSetting& setting, const Reach& reach,
                            const std::optional<SettingState>& had,
                            const std::optional<SettingState>& has) {
    using State = SettingState::Kind;
    const std::string& key = setting.key;
    const std::string astray = "the engine's process was not seen to descend from " + reach.unit;
    if (has && has->kind == State::missed) {
        return {key, Outcome::not_landed, has->proof,
                "the engine's process still has " + first_few(has->evidence) +
                    (reach.descends ? "" : ", and was not seen to descend from " + reach.unit)};
    }
    if (has && has->kind == State::met) {
        if (had && had->kind == State::met) {
            return {key, Outcome::already, has->proof, "the engine's process met it with no stack"};
        }
        return {key, Outcome::works, has->proof,
                has->proof == Proof::read ? "read from the engine's threads"
                                          : "probed with the privileges of the engine's process"};
    }
    const bool confines = setting.kind == OtherSetting::Kind::confines;
    if (confines && setting.is_of_the_cgroup() && !reach.outside.empty()) {
        return {key, Outcome::not_landed, Proof::read,
                fmt::format("the engine process is in {}, outside {}, and so beyond {}",
                            reach.outside, reach.unit, key)};
    }
    const bool is_moot = has && has->kind == State::nothing_to_protect;
    if (is_moot && !reach.descends && reach.known) {
        return {key, Outcome::not_landed, Proof::probed,
                "the engine's root has nothing that it protects, and " + astray};
    }
    if (confines && !reach.descends) {
        return {key, Outcome::inconclusive, {}, astray + ", so the setting may never reach it"};
    }
    return {key, Outcome::unverified, Proof::asserted,
            is_moot ? "the engine's root has nothing that it protects"
            : has   ? "the probe could not tell"
                    : accepted};
}

/// The outcome of them all is the first of these that any has.
ReadBack sum_up(const std::vector<SettingResult>& settings) {
    ReadBack all{.outcome = Outcome::unverified, .settings = settings};
    Strings unverified;
    for (const SettingResult& each : settings) {
        if (each.outcome == Outcome::unverified) {
            unverified.push_back(each.key);
        }
    }
    if (!unverified.empty()) {
        all.findings = {{Finding::Kind::unverified, LayerId::settings, unverified}};
    }
    for (const Outcome outcome : {Outcome::not_landed, Outcome::inconclusive, Outcome::unverified,
                                  Outcome::works, Outcome::already}) {
        const auto first = std::ranges::find(settings, outcome, &SettingResult::outcome);
        if (first == settings.end()) {
            continue;
        }
        all.outcome = outcome;
        all.proof = first->proof;
        if (outcome == Outcome::not_landed || outcome == Outcome::inconclusive) {
            all.detail = first->key + ": " + first->detail;
        } else {
            all.detail = outcome == Outcome::unverified ? accepted : "each was read back";
        }
        break;
    }
    return all;
}

} // namespace

std::optional<bool> descends_from_unit(const Route& route, const Attempt& attempt) {
    const Reach reach = reach_of(route, attempt);
    return reach.known && attempt.saw_engine() ? std::optional(reach.descends) : std::nullopt;
}

ReadBack read_back_settings(const SettingsRule& rule, const Route& route, const Attempt& attempt,
                            const Baseline& baseline, const ProbePair& probed) {
    const auto state = [&](const OtherSetting& setting, const ProbeRun& run,
                           const Attempt& launch) {
        if (!setting.lines.empty()) {
            // A guest's IDs and mounts are not those of the process that runs it.
            const bool in_guest = launch.readings.back().in_guest &&
                                  setting.promise.kind != Promise::Kind::selinux_level;
            return state_of_promise(setting.promise,
                                    in_guest ? Threads{} : launch.settled_threads());
        }
        const auto seen = run.sides.find(Side::engine);
        return state_of_setting(rule, setting.key,
                                seen == run.sides.end() ? Observations{} : seen->second,
                                launch.settled_threads());
    };
    // Settings that confine nothing are tried without systemd too.
    const bool confines =
        std::ranges::count(rule.settings, OtherSetting::Kind::confines, &OtherSetting::kind) > 0;
    const Reach reach = confines ? reach_of(route, attempt) : Reach{};
    std::vector<SettingResult> settings;
    for (const OtherSetting& each : rule.settings) {
        if (std::ranges::count(settings, each.key, &SettingResult::key) == 0) {
            settings.push_back(judge_setting(each, reach,
                                             state(each, probed.before, baseline.runs.front()),
                                             state(each, probed.after, attempt)));
        }
    }
    return sum_up(settings);
}

} // namespace stackrig
