#include "runners/placement.hpp"

#include "engines/unit_export.hpp"
#include "host/identity.hpp"
#include "host/systemd.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Expected<> can_apply_settings(const Placement& placement, const SettingsRule& rule) {
    const auto& [policy, route, runner] = placement;
    const bool at_home = is_home(route, policy.origin) && runner != Runner::direct;
    std::string why = policy.origin.is_a_containers() ? "only the file's own engine applies these"
                      : policy.origin.is_systemds()   ? "only systemd applies these; " + use_lab()
                                                      : "only dockerd applies these";
    Strings named;
    std::string place;
    for (const OtherSetting& each : rule.settings) {
        const Expected<> taken = at_home ? route.kind->takes(each) : Expected<>();
        if (each.kind == OtherSetting::Kind::impossible) {
            why = each.value;
        } else if (!taken) {
            why = taken.error();
        } else if (at_home || each.kind == OtherSetting::Kind::lifts) {
            continue;
        }
        place = named.empty() ? each.place : place;
        add_once(named, each.key);
    }
    return require(named.empty(),
                   fmt::format("not applied: {} (from {}): {}", join(named, ", "), place, why));
}

} // namespace

Strings layers_in(const Stack& stack) {
    Strings names;
    for (const Placement& placement : stack) {
        names.push_back(name_of(placement.policy.layer()));
    }
    return names;
}

bool has_layer(const Stack& stack, LayerId layer) {
    return std::ranges::any_of(stack,
                               [&](const Placement& each) { return each.policy.layer() == layer; });
}

Runner default_launcher() {
    return Systemd::is_running() ? Runner::systemd : Runner::direct;
}

Expected<> runner_supports(const Placement& placement) {
    if (const auto* rule = std::get_if<SettingsRule>(&placement.policy.rule)) {
        if (auto possible = can_apply_settings(placement, *rule); !possible) {
            return possible;
        }
    }
    if ((placement.runner == Runner::systemd || !placement.route.unit.empty()) &&
        !Systemd::is_running()) {
        return because("systemd does not run on this host; " + use_lab());
    }
    return placement.runner == Runner::systemd ? systemd_is_new_enough(placement.policy.rule)
                                               : Expected<>();
}

} // namespace stackrig
