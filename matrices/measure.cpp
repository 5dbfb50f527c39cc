#include "matrices/measure.hpp"

#include "host/error.hpp"
#include "host/identity.hpp"
#include "matrices/checkpoint.hpp"
#include "matrices/earned_label.hpp"
#include "matrices/jobs.hpp"
#include "matrices/working_stack.hpp"
#include "results/grading.hpp"
#include "runners/deployment.hpp"
#include "trials/exposure/summary.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <list>

namespace stackrig {
namespace {

std::vector<Cell> measure_in_turn(const EngineGroup& group) {
    std::vector<Cell> cells = measure_group(group);
    earn_labels(group, cells);
    return cells;
}

void note_deployment(const GroupMember& member, Cell& cell) {
    const Trial* answer = answering_trial(cell);
    const auto plan = std::ranges::find(member.cells, cell.layer.id, &CellPlan::layer);
    if (answer == nullptr || plan == member.cells.end()) {
        return;
    }
    if (const auto placement = placement_of(*member.target, **plan, *answer)) {
        Strings& lines = cell.trials.at(answer - cell.trials.data()).to_deploy;
        try {
            lines = deployment_lines(*placement, member.target->oci_spec());
        } catch (const Error& error) {
            // A daemon's file may have changed since the trial, whose verdict still stands.
            lines = {"not known: " + printable(error.what())};
        }
    }
}

/// Finishes each engine's record. No job runs meanwhile.
void settle(const EngineGroup& group, std::vector<Cell> cells, const Plan& plan, Results& results) {
    for (const GroupMember& member : group) {
        EngineUnderTest& target = *member.target;
        std::vector<Cell> own;
        for (Cell& cell : cells) {
            if (cell.engine == target.engine().name) {
                conclude(cell);
                note_deployment(member, cell);
                own.push_back(cell);
            }
        }
        std::optional<StackRecord> stack;
        if (target.available() && !target.baseline(target.launcher_for({})).fault) {
            if (plan.request.stacks) {
                stack = measure_working_stack(member, own);
            } else {
                note_exposure(target, std::nullopt);
            }
        }
        results.hosts.at(0).engines.push_back(target.finish(own, stack));
    }
    std::ranges::move(cells, std::back_inserter(results.cells));
}

void measure_with(Rig& rig, const Plan& plan, Results& results) {
    const Checkpoint checkpoint(plan, "");
    std::list<EngineUnderTest> targets;
    const auto jobs =
        plan.request.jobs > 0 ? static_cast<std::size_t>(plan.request.jobs) : usable_cores();
    EngineGroup side_by_side;
    EngineGroup in_turn;
    EngineGroup sharing;
    for (const EnginePlan& each : plan.engines) {
        GroupMember member{{}, &targets.emplace_back(rig, each.engine, each.launcher)};
        checkpoint.attach(*member.target);
        for (const CellPlan& cell : each.cells) {
            member.cells.push_back(&cell);
        }
        if (each.engine.has_host_wide_route() || each.engine.image) {
            sharing.push_back(member);
        } else {
            // Unasked, only an engine that is known to share nothing runs beside another.
            (jobs > 1 && (plan.request.jobs > 0 || each.engine.concurrent) ? side_by_side : in_turn)
                .push_back(member);
        }
    }
    settle(side_by_side, measure_side_by_side(side_by_side, jobs), plan, results);
    for (const GroupMember& member : in_turn) {
        settle({member}, measure_in_turn({member}), plan, results);
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_in_turn(sharing), plan, results);
    checkpoint.discard();
}

} // namespace

MeasureResult measure(Plan plan) {
    MeasureResult measured = with_plan(plan, Measurement::run, [&](Rig& rig, Results& results) {
        measure_with(rig, plan, results);
    });
    put_in_order(measured.results, engine_names(plan));
    return measured;
}

} // namespace stackrig
