#include "matrices/measurement.hpp"

#include "engines/given_program.hpp"
#include "host/error.hpp"
#include "matrices/editable.hpp"
#include "results/verdict.hpp"
#include "trials/trial.hpp"

namespace stackrig {
namespace {

/// The trial that the cell would have begun with.
Trial first_trial(const CellPlan& cell, Runner launcher) {
    if (!cell.routes.empty()) {
        return open_trial(cell.routes.front().front());
    }
    Trial trial;
    trial.runner = name_of(launcher);
    return trial;
}

} // namespace

Failures with_plan(Plan& plan, Results& results, const std::function<void(Rig&)>& work) {
    enum class Stage { before, working, done };
    Stage stage = Stage::before;
    try {
        with_rig(plan.options, [&](Rig& rig) {
            for (int number = 0; EnginePlan & each : plan.engines) {
                link_given_programs(each.engine,
                                    rig.folder() / ("bin-" + std::to_string(number++)));
            }
            check_editable(plan);
            stage = Stage::working;
            work(rig);
            stage = Stage::done;
        });
    } catch (const UndoError& error) {
        if (stage == Stage::before) {
            throw;
        }
        if (stage == Stage::working) {
            add_unmeasured(results, plan,
                           std::string("the run was cut short, and an undo failed: ") +
                               error.what());
        }
        return {std::current_exception()};
    }
    return {};
}

void add_unmeasured(Results& results, const Plan& plan, const std::string& why) {
    for (const EnginePlan& each : plan.engines) {
        std::vector<CellPlan> planned = each.cells;
        if (!plan.other_settings.empty()) {
            planned.push_back({LayerId::settings, {}, {}, {}});
        }
        for (const CellPlan& wanted : planned) {
            if (cell_at(results, each.engine.name, wanted.layer) != nullptr) {
                continue;
            }
            Cell& cell = results.cells.emplace_back();
            cell.engine = each.engine.name;
            cell.layer = wanted.layer;
            cell.host = results.hosts.at(0).name;
            cell.engine_only = each.engine.engine_only;
            Trial& trial = cell.trials.emplace_back(first_trial(wanted, each.launcher));
            trial.outcome = Outcome::inconclusive;
            trial.detail = why;
            conclude(cell);
        }
    }
}

} // namespace stackrig
