#include "matrices/cell_correction.hpp"

#include "matrices/earned_label.hpp"
#include "results/verdict.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Trial try_probed(EngineUnderTest& target, const Placement& placement) {
    return run_trials({{.target = &target, .stack = {placement}, .probes = true}})[0][0];
}

/// They were left out because the policy of `failed` had seemed to decide its route.
void try_spared_policies(EngineUnderTest& target, const CellPlan& plan, const Placement& failed,
                         Cell& cell) {
    for (const Candidates& candidates : plan.routes) {
        for (const Placement& each : candidates) {
            const SparedPolicy spared{failed.route.name, each.policy.name};
            if (each.route.name != failed.route.name || each.runner != failed.runner ||
                std::erase(cell.spared_policies, spared) == 0) {
                continue;
            }
            std::erase_if(cell.untried_policies, [&](const std::string& text) {
                return text.starts_with(fmt::format("{}: {} (", each.route.name, each.policy.name));
            });
            if (holds(cell.trials.emplace_back(try_probed(target, each)))) {
                return;
            }
        }
    }
}

} // namespace

bool correct_cell(EngineUnderTest& target, const CellPlan& plan, const Placement& suspect,
                  Cell& cell, const Checkpoint& checkpoint) {
    const Trial alone = try_probed(target, suspect);
    if (holds(alone)) {
        return false;
    }
    const auto earlier = std::ranges::find_if(cell.trials, [&](const Trial& each) {
        return std::tie(each.route, each.runner, each.policy) ==
               std::tie(alone.route, alone.runner, alone.policy);
    });
    if (earlier == cell.trials.end()) {
        cell.trials.push_back(alone);
    } else {
        *earlier = alone;
        try_spared_policies(target, plan, suspect, cell);
        earn_label(target, plan, cell, checkpoint);
    }
    return true;
}

} // namespace stackrig
