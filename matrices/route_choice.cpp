#include "matrices/route_choice.hpp"

#include "engines/unit_export.hpp"
#include "layers/layer.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// --route [LAYER=]NAME
struct RouteChoice {
    std::string layer;
    std::string name;

    explicit RouteChoice(const std::string& text) {
        const auto equals = text.find('=');
        layer = equals == std::string::npos ? "" : text.substr(0, equals);
        name = text.substr(equals + 1);
    }
};

/// systemd where it runs, unless the policy is a seccomp profile that it cannot express.
Runner usual_launcher(const Plan& plan) {
    const bool beyond_systemd = std::ranges::any_of(plan.policies, [](const Policy& policy) {
        const auto* rule = std::get_if<SeccompRule>(&policy.rule);
        return rule != nullptr && rule->profile && !unit_can_express(policy.rule);
    });
    return beyond_systemd ? Runner::direct : default_launcher();
}

} // namespace

void check_route_choices(const Request& request, const std::vector<Engine>& engines) {
    Strings routes;
    for (const Engine& engine : engines) {
        std::ranges::transform(engine.routes, std::back_inserter(routes), &Route::name);
    }
    for (const std::string& text : request.routes) {
        const RouteChoice choice(text);
        require_names("layer", choice.layer.empty() ? Strings{} : Strings{choice.layer},
                      layer_names);
        require_names("route", request.is_part ? Strings{} : Strings{choice.name}, routes);
    }
}

bool route_is_chosen(const Request& request, LayerId layer, const Route& route) {
    Strings for_layer;
    Strings for_all;
    for (const std::string& text : request.routes) {
        const RouteChoice choice(text);
        if (choice.layer.empty() || choice.layer == name_of(layer)) {
            (choice.layer.empty() ? for_all : for_layer).push_back(choice.name);
        }
    }
    const Strings& chosen = for_layer.empty() ? for_all : for_layer;
    return chosen.empty() || has(chosen, route.name);
}

std::vector<Runner> chosen_runners(const Plan& plan, const Route& route) {
    std::vector<Runner> runners = runners_for(route);
    if (plan.request.runners.empty()) {
        return route.wraps_launch() ? std::vector{usual_launcher(plan)} : runners;
    }
    std::erase_if(runners,
                  [&](Runner runner) { return !has(plan.request.runners, name_of(runner)); });
    return runners;
}

Runner launcher_for(const Request& request, const Engine& engine) {
    const bool only_direct = has(request.runners, "direct") && !has(request.runners, "systemd");
    return only_direct || !engine.has_launch_route() ? Runner::direct : default_launcher();
}

} // namespace stackrig
