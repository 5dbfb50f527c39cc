#include "matrices/measure.hpp"

#include "matrices/host_record.hpp"
#include "matrices/jobs.hpp"
#include "results/verdict.hpp"
#include "trials/trial.hpp"

#include <list>

namespace stackrig {
namespace {

/// Runs each engine's baseline a last time, and draws the conclusions that then stand.
void settle(const EngineGroup& group, std::vector<Cell> cells, const Checkpoint& checkpoint,
            Results& results) {
    for (const auto& [plans, target] : group) {
        target->close();
        if (!target->reliable()) {
            checkpoint.retract(target->engine());
        }
        results.hosts.at(0).engines.push_back(target->record());
        for (Cell& cell : cells) {
            if (cell.engine == target->engine().name) {
                withdraw_if_flaky(*target, cell.trials);
                conclude(cell);
            }
        }
    }
    std::ranges::move(cells, std::back_inserter(results.cells));
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Checkpoint checkpoint(plan, "");
    std::list<EngineUnderTest> targets;
    EngineGroup separate;
    EngineGroup sharing;
    for (const EnginePlan& each : plan.engines) {
        GroupMember member{{}, &targets.emplace_back(rig, each.engine, each.launcher)};
        for (const CellPlan& cell : each.cells) {
            member.cells.push_back(&cell);
        }
        (each.engine.has_host_wide_route() || each.engine.image ? sharing : separate)
            .push_back(member);
    }
    if (const auto jobs = static_cast<std::size_t>(plan.request.jobs); jobs > 1) {
        settle(separate, measure_side_by_side(separate, jobs, checkpoint), checkpoint, results);
    } else {
        for (const GroupMember& member : separate) {
            settle({member}, measure_group({member}, checkpoint), checkpoint, results);
        }
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_group(sharing, checkpoint), checkpoint, results);
    checkpoint.discard();
}

} // namespace

MeasureResult measure(Plan plan) {
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, Measurement::run)}, .cells = {}};
    const Failures failures =
        with_plan(plan, results, [&](Rig& rig) { measure_with(rig, plan, results); });
    put_in_order(results, engine_names(plan));
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

} // namespace stackrig
