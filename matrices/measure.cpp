#include "matrices/measure.hpp"

#include "matrices/host_record.hpp"
#include "matrices/jobs.hpp"
#include "results/verdict.hpp"
#include "trials/trial.hpp"

#include <list>

namespace stackrig {
namespace {

/// Runs each engine's baseline a last time, and draws the conclusions that then stand.
void settle(const Party& party, std::vector<Cell> cells, const Notebook& notebook,
            Results& results) {
    for (const auto& [plans, subject] : party) {
        subject->close();
        if (subject->flaky()) {
            notebook.retract(subject->engine());
        }
        results.hosts.at(0).engines.push_back(subject->record());
        for (Cell& cell : cells) {
            if (cell.engine == subject->engine().name) {
                withdraw_if_flaky(*subject, cell.trials);
                conclude(cell);
            }
        }
    }
    std::ranges::move(cells, std::back_inserter(results.cells));
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Notebook notebook(plan, "");
    std::list<Subject> subjects;
    Party separate;
    Party sharing;
    for (const EnginePlan& each : plan.engines) {
        Member member{{},
                      &subjects.emplace_back(rig, each.engine, each.launcher,
                                             has(plan.layers, LayerId::seccomp))};
        for (const CellPlan& cell : each.cells) {
            member.cells.push_back(&cell);
        }
        (each.engine.has_host_wide_route() || each.engine.image ? sharing : separate)
            .push_back(member);
    }
    if (const auto jobs = static_cast<std::size_t>(plan.request.jobs); jobs > 1) {
        settle(separate, measure_side_by_side(separate, jobs, notebook), notebook, results);
    } else {
        for (const Member& member : separate) {
            settle({member}, measure_party({member}, notebook), notebook, results);
        }
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_party(sharing, notebook), notebook, results);
    notebook.discard();
}

} // namespace

Results measure(const Plan& plan) {
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, "run")}, .cells = {}};
    with_rig(plan.settings, [&](Rig& rig) {
        check_editable(plan);
        measure_with(rig, plan, results);
    });
    put_in_order(results, engine_names(plan), layer_names);
    results.hosts[0].milliseconds = since(started).count();
    return results;
}

} // namespace stackrig
