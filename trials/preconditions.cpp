#include "trials/preconditions.hpp"

#include "host/identity.hpp"
#include "layers/layer.hpp"
#include "layers/syscalls.hpp"
#include "policies/export.hpp"
#include "runners/neighbours.hpp"
#include "runners/unit_settings.hpp"

namespace stackrig {

Expected<> Preconditions::can_try(const Engine& engine, const Placement& placement) {
    auto possible =
        host_supports(placement.policy).and_then([&] { return runner_supports(placement); });
    if (possible && placement.runner == Runner::systemd) {
        possible = systemd_takes(placement.policy);
    }
    // A service is stopped and started again, whatever the route.
    const bool is_service = engine.shape == Engine::Shape::service;
    if (!possible || !(placement.route.host_wide() || is_service)) {
        return possible;
    }
    if (!options_.allow_restart) {
        return because("this route edits the host's settings, and may restart a service" +
                       needs_consent);
    }
    // A daemon that is down cannot be asked, and can have started nothing.
    possible = host_.has_failed() ? possible : check_no_neighbours(engine, id_);
    for (const std::string& unit : placement.route.then_restart) {
        possible = possible ? may_restart(unit) : possible;
    }
    possible = possible && is_service ? may_restart(engine.unit) : possible;
    return possible ? may_restart(placement.route.unit) : possible;
}

Expected<> Preconditions::host_supports(const Policy& policy) {
    if (const auto supported = layer(policy.layer()).host_supports(); !supported) {
        // A container's file asks whatever the host has, and what the engine then does is the
        // answer.
        return require(policy.origin.is_a_containers(), supported.error() + "; " + use_lab());
    }
    const LsmSource* source = source_of(policy.rule);
    if (source != nullptr && source->attaches && !options_.allow_restart) {
        return because(source->name +
                       " would confine every run of the program that it names; allow that "
                       "with --allow-restart, or " +
                       use_lab());
    }
    if (auto loaded = lsm_.provide(policy.rule); !loaded) {
        return loaded;
    }
    if (source != nullptr && source->must_load && lsm_.was_preloaded(policy.rule)) {
        return because("this host has loaded a policy of that name, so the text of " +
                       source->name + " cannot be tried; rename it in the file, or " + use_lab());
    }
    return {};
}

Expected<> Preconditions::systemd_takes(const Policy& policy) {
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        return verify_settings(*others);
    }
    const Strings& lines = policy.origin.lines;
    if (policy.layer() == LayerId::user_ns && policy.origin.has_unit_lines()) {
        // Each value but yes and no is one that an older systemd skips.
        const std::string value = lines.back().substr(lines.back().find('=') + 1);
        return verify_settings({{{.key = "PrivateUsers", .value = value, .place = policy.name}}});
    }
    if (policy.layer() == LayerId::seccomp && contains(join(lines, " "), "@") &&
        !systemd_groups()) {
        return because("the filter cannot be read back: " + systemd_groups().error());
    }
    return {};
}

Expected<> Preconditions::verify_settings(const SettingsRule& rule) {
    for (const OtherSetting& each : rule.settings) {
        if (each.key == "RemoveIPC" && !options_.allow_restart) {
            return because("not applied: RemoveIPC (" + each.place +
                           ") removes what its user's other "
                           "programs share; allow that with --allow-restart, or " +
                           use_lab());
        }
    }
    const auto [entry, fresh] = objections_.try_emplace(policy_table(rule));
    if (fresh) {
        entry->second = verify_unit_settings(rule, folder_ / "settings.service");
    }
    return entry->second;
}

const Expected<>& Preconditions::may_restart(const std::string& unit) {
    const auto [entry, fresh] = restartable_.try_emplace(unit);
    if (fresh && unit.ends_with(".service")) {
        entry->second = check_no_sandboxes(unit);
    }
    return entry->second;
}

} // namespace stackrig
