#include "matrices/routing.hpp"

#include "host/error.hpp"
#include "matrices/route_choice.hpp"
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
        Strings names;
        for (const Placement& way : ways) {
            names.push_back(fmt::format("{} ({})", way.route.name, name_of(way.runner)));
        }
        throw InputError(fmt::format(
            "{} could go on {}; say where you deploy it, with {}--route NAME", name,
            join(names, " or "),
            policy.layer() == LayerId::settings ? "" : "--route " + name + "=NAME or "));
    }
    return ways.front();
}

} // namespace

Stack deployed_stack(const Plan& plan, SeveralRoutes several) {
    std::vector<Policy> policies;
    std::ranges::copy_if(plan.policies, std::back_inserter(policies), [&](const Policy& policy) {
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

} // namespace stackrig
