#include "runners/placement.hpp"

#include "host/systemd.hpp"
#include "runners/daemon.hpp"
#include "runners/unit_settings.hpp"

#include <algorithm>

namespace stackrig {

std::vector<Rule> rules_on(const Stack& stack, Route::Kind kind) {
    std::vector<Rule> rules;
    for (const Placement& placement : stack) {
        if (placement.route.kind == kind) {
            rules.push_back(placement.policy.rule);
        }
    }
    return rules;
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

std::optional<std::string> cannot_express(const Placement& placement) {
    const Rule& rule = placement.policy.rule;
    if (placement.runner == Runner::systemd) {
        return unit_cannot_express(rule);
    }
    const auto* user_ns = std::get_if<UserNsRule>(&rule);
    if (user_ns == nullptr) {
        return std::nullopt;
    }
    Strings maps = UserNsRule::map_names;
    if (placement.route.kind == Route::Kind::flags) {
        maps = placement.route.flags.at(LayerId::user_ns).maps;
    } else if (placement.runner == Runner::daemon) {
        maps = {"shifted"};
    }
    return has(maps, user_ns->map_name()) ? std::nullopt : std::optional("it has no such map");
}

std::optional<std::string> runner_lacks(const Placement& placement) {
    if ((placement.runner == Runner::systemd || !placement.route.unit.empty()) &&
        !Systemd::is_running()) {
        return "systemd does not run on this host; use --lab";
    }
    return std::nullopt;
}

} // namespace stackrig
