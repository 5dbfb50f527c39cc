#include "runners/placement.hpp"

#include "host/systemd.hpp"
#include "layers/capabilities.hpp"
#include "runners/daemon.hpp"
#include "runners/unit_settings.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// systemd starts nothing in a scope, and ignores all of its settings but those for its cgroup.
Expected<> can_apply_settings(const Placement& placement, const SettingsRule& rule) {
    const auto& [policy, route, runner] = placement;
    const bool at_home = is_home(route, policy.origin) && runner != Runner::direct;
    std::string why = policy.origin.is_systemds() ? "only systemd applies these; use --lab"
                                                  : "only dockerd applies these";
    Strings named;
    std::string place;
    for (const OtherSetting& each : rule.settings) {
        if (each.kind == OtherSetting::Kind::impossible) {
            why = each.value;
        } else if (at_home && each.kind == OtherSetting::Kind::runs &&
                   route.kind == Route::Kind::launch) {
            why = "these fit only the service that they were written for; name it with --unit";
        } else if (at_home && route.unit.ends_with(".scope") && !each.is_of_the_cgroup()) {
            why = "a scope takes only limits on resources";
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

std::vector<Rule> rules_on(const Stack& stack, Route::Kind kind) {
    std::vector<Rule> rules;
    for (const Placement& placement : stack) {
        if (placement.route.kind == kind) {
            rules.push_back(placement.policy.rule);
        }
    }
    return rules;
}

CapabilitySet capabilities_under(const std::vector<Rule>& rules) {
    const bool refilled = std::ranges::count(rules, LayerId::user_ns, layer_of) > 0;
    CapabilitySet held = refilled ? all_capabilities() : own_bounding_set();
    for (const Rule& rule : rules) {
        const auto* cap_drop = std::get_if<CapDropRule>(&rule);
        held &= cap_drop == nullptr ? held : ~cap_drop->dropped;
    }
    return held;
}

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

std::vector<Runner> runners_for(const Route& route) {
    switch (route.kind) {
    case Route::Kind::launch:
        return {Runner::direct, Runner::systemd};
    case Route::Kind::oci:
    case Route::Kind::flags:
        return {Runner::option};
    case Route::Kind::unit:
        return {Runner::systemd};
    case Route::Kind::daemon_json:
    case Route::Kind::containers_conf:
        break;
    }
    return {Runner::daemon};
}

bool carries(const Route& route, LayerId layer) {
    switch (route.kind) {
    case Route::Kind::launch:
    case Route::Kind::oci:
        return true;
    case Route::Kind::flags:
        return route.flags.contains(layer);
    case Route::Kind::unit:
        // systemd starts nothing in a scope, so it can only limit one.
        return route.unit.ends_with(".service") || layer == LayerId::pids_max;
    case Route::Kind::daemon_json:
        return daemon_json_carries(layer);
    case Route::Kind::containers_conf:
        break;
    }
    return containers_conf_carries(layer);
}

Expected<> can_express(const Placement& placement) {
    const Rule& rule = placement.policy.rule;
    if (placement.runner == Runner::systemd) {
        return placement.policy.origin.lines.empty() ? unit_can_express(rule) : Expected<>();
    }
    const auto* user_ns = std::get_if<UserNsRule>(&rule);
    if (user_ns == nullptr) {
        return {};
    }
    Strings maps = UserNsRule::map_names;
    if (placement.route.kind == Route::Kind::flags) {
        maps = placement.route.flags.at(LayerId::user_ns).maps;
    } else if (placement.runner == Runner::daemon) {
        maps = {"shifted"};
    }
    return require(has(maps, user_ns->map_name()), "it has no such map");
}

bool is_home(const Route& route, const Origin& origin) {
    if (origin.is_systemds()) {
        return route.kind == Route::Kind::launch || route.kind == Route::Kind::unit;
    }
    if (origin.form == Origin::Form::seccomp_profile) {
        return route.kind != Route::Kind::launch && route.kind != Route::Kind::unit;
    }
    return origin.form != Origin::Form::daemon_json || route.kind == Route::Kind::daemon_json;
}

Expected<> runner_supports(const Placement& placement) {
    if (const auto* rule = std::get_if<SettingsRule>(&placement.policy.rule)) {
        if (auto possible = can_apply_settings(placement, *rule); !possible) {
            return possible;
        }
    }
    if ((placement.runner == Runner::systemd || !placement.route.unit.empty()) &&
        !Systemd::is_running()) {
        return because("systemd does not run on this host; use --lab");
    }
    return {};
}

} // namespace stackrig
