#include "matrices/cell_plan.hpp"

#include "engines/unit_export.hpp"
#include "matrices/route_choice.hpp"

#include <fmt/format.h>

namespace stackrig {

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

} // namespace stackrig
