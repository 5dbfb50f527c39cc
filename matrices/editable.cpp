#include "matrices/editable.hpp"

#include "engines/needs.hpp"
#include "host/journal.hpp"

namespace stackrig {

void check_editable(const Plan& plan) {
    for (const EnginePlan& each : plan.engines) {
        if (!plan.options.allow_restart || !each.engine.has_host_wide_route() ||
            !check_needs(each.engine)) {
            continue;
        }
        for (const CellPlan& cell : each.cells) {
            for (const Candidates& candidates : cell.routes) {
                if (candidates[0].runner == Runner::daemon && runner_supports(candidates[0])) {
                    host_change_for({candidates[0]}, state_directory());
                }
            }
        }
    }
}

} // namespace stackrig
