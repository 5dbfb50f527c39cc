#include "matrices/routing.hpp"

#include "engines/unit_export.hpp"
#include "host/error.hpp"
#include "layers/layer.hpp"
#include "matrices/unused_input.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Keeps those that fit, if any do.
template <typename Fits>
bool narrow_to(Stack& ways, Fits fits) {
    if (std::ranges::none_of(ways, fits)) {
        return false;
    }
    std::erase_if(ways, [&](const Placement& each) { return !fits(each); });
    return true;
}

Stack ways_for(const Plan& plan, const Policy& policy) {
    const Origin& origin = policy.origin;
    Stack ways;
    for (const Route& route : plan.engines.front().engine.routes) {
        for (const Runner runner : chosen_runners(plan, route)) {
            if (route_is_chosen(plan.request, policy.layer(), route)) {
                ways.push_back({policy, route, runner});
            }
        }
    }
    // Unless the user has said otherwise, a file goes where it would be deployed or nowhere. If it
    // went on another route, a pass would be about something that no one is going to deploy.
    const bool told = !plan.request.routes.empty();
    const bool at_home =
        narrow_to(ways, [&](const Placement& each) { return is_home(each.route, origin); });
    if (!at_home && !told && origin.is_a_containers()) {
        static const std::map<Origin::Form, std::string> engines{
            {Origin::Form::pod, "pods"},
            {Origin::Form::oci_config, "OCI bundles"},
            {Origin::Form::compose, "Compose files"},
            {Origin::Form::quadlet, "Quadlets"},
            {Origin::Form::containers_conf, "a containers.conf"}};
        throw InputError(fmt::format("{}: {} has no route for {}; give an --engine that has, which "
                                     "`stackrig list` names",
                                     policy.name, plan.engines.front().engine.name,
                                     engines.at(origin.form)));
    }
    if (!at_home && !told && origin.form == Origin::Form::daemon_json) {
        return {};
    }
    if (origin.is_systemds() && !origin.unit.empty() &&
        !narrow_to(ways, [&](const Placement& each) { return each.route.unit == origin.unit; }) &&
        !told && origin.form == Origin::Form::drop_in) {
        std::erase_if(ways, [](const Placement& each) { return !each.route.wraps_launch(); });
    }
    if (policy.layer() != LayerId::settings) {
        std::erase_if(ways,
                      [&](const Placement& each) { return !carries(each.route, policy.layer()); });
    }
    return ways;
}

Placement placement_for(const Plan& plan, const Policy& policy, const Stack& placed,
                        SeveralRoutes several) {
    const std::string& name = name_of(policy.layer());
    Stack ways = ways_for(plan, policy);
    if (policy.layer() == LayerId::settings) {
        // They go with their file's layers. Where they cannot be applied, they are only named.
        narrow_to(ways, [&](const Placement& way) {
            return std::ranges::any_of(placed, [&](const Placement& each) {
                return each.policy.files == policy.files && each.route.name == way.route.name;
            });
        });
    }
    std::erase_if(ways, [](const Placement& each) { return !can_express(each); });
    narrow_to(ways, [](const Placement& way) { return !way.route.last_resort; });
    if (ways.empty()) {
        throw InputError(
            fmt::format("no route that was chosen can take the {} policy '{}'{}; choose "
                        "another with --route or --runner",
                        name, policy.name,
                        policy.origin.unit.empty() ? "" : ", which is for " + policy.origin.unit));
    }
    if (ways.size() > 1 && several == SeveralRoutes::refuse) {
        Strings names = mapped(ways, [&](const Placement& way) {
            return fmt::format("{} ({})", way.route.name, name_of(way.runner));
        });
        throw InputError(fmt::format(
            "{} could go on {}; say where you deploy it, with {}--route NAME", name,
            join(names, " or "),
            policy.layer() == LayerId::settings ? "" : "--route " + name + "=NAME or "));
    }
    return ways.front();
}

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

Stack deployed_stack(const Plan& plan, SeveralRoutes several) {
    std::vector<Policy> policies = filtered(plan.policies, [&](const Policy& policy) {
        return !is_later_alternative(policy, plan.policies);
    });
    std::ranges::stable_sort(policies, {}, &Policy::layer);
    append(policies, plan.other_settings);
    Stack stack;
    for (const Policy& policy : policies) {
        stack.push_back(placement_for(plan, policy, stack, several));
    }
    return stack;
}

CellPlan plan_cell(const Plan& plan, const Engine& engine, LayerId layer) {
    CellPlan cell{.layer = layer, .routes = {}, .untried_routes = {}, .untried_policies = {}};
    for (const Route& route : engine.routes) {
        if (!carries(route, layer)) {
            continue;
        }
        const std::vector<Runner> runners = chosen_runners(plan, route);
        if (runners.empty() || !route_is_chosen(plan.request, layer, route)) {
            cell.untried_routes.push_back(route.name);
            continue;
        }
        for (const Runner runner : runners) {
            Candidates candidates;
            for (const Policy& policy : plan.policies) {
                const Placement placement{policy, route, runner};
                if (policy.layer() != layer) {
                    continue;
                }
                // What only this host lacks is a skipped trial, so that the engine is not blamed
                // for failing under the stricter policies.
                const bool host_lacks =
                    runner == Runner::systemd && !systemd_is_new_enough(policy.rule);
                if (const auto possible = can_express(placement); !possible && !host_lacks) {
                    cell.untried_policies.push_back(
                        fmt::format("{}: {} ({})", route.name, policy.name, possible.error()));
                } else {
                    candidates.push_back(placement);
                }
            }
            if (candidates.empty()) {
                add_once(cell.untried_routes, route.name);
            } else {
                cell.routes.push_back(candidates);
            }
        }
    }
    return cell;
}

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
