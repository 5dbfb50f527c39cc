#include "matrices/measure.hpp"

#include "host/error.hpp"
#include "host/identity.hpp"
#include "matrices/earned_label.hpp"
#include "matrices/host_record.hpp"
#include "matrices/jobs.hpp"
#include "matrices/working_stack.hpp"
#include "reports/answers.hpp"
#include "results/verdict.hpp"
#include "runners/deployment.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <list>

namespace stackrig {
namespace {

std::vector<Cell> measure_in_turn(const EngineGroup& group, const Checkpoint& checkpoint) {
    std::vector<Cell> cells = measure_group(group, checkpoint);
    earn_labels(group, cells, checkpoint);
    return cells;
}

void note_deployment(const GroupMember& member, Cell& cell) {
    const PlainAnswer answer = plain_answer(cell);
    const auto plan = std::ranges::find(member.cells, cell.layer.id, &CellPlan::layer);
    if (answer.own != PlainAnswer::Own::can_be_added || plan == member.cells.end()) {
        return;
    }
    if (const auto placement = placement_of(*member.target, **plan, *answer.trial)) {
        Strings& lines = cell.trials.at(answer.trial - cell.trials.data()).to_deploy;
        try {
            lines = deployment_lines(*placement, member.target->oci_spec());
        } catch (const Error& error) {
            // A daemon's file may have changed since the trial, whose verdict still stands.
            lines = {"not known: " + printable(error.what())};
        }
    }
}

/// Runs each engine's baseline a last time, and draws the conclusions that then stand. No job runs
/// meanwhile.
void settle(const EngineGroup& group, std::vector<Cell> cells, const Plan& plan,
            const Checkpoint& checkpoint, Results& results) {
    for (const GroupMember& member : group) {
        EngineUnderTest* target = member.target;
        std::optional<StackRecord> stack;
        if (plan.request.stacks && target->available() && target->reliable()) {
            stack = measure_working_stack(member, cells, checkpoint);
        }
        target->close();
        if (!target->reliable()) {
            checkpoint.retract(target->engine());
        }
        results.hosts.at(0).engines.emplace_back(target->record()).stack =
            target->reliable() ? stack : std::nullopt;
        for (Cell& cell : cells) {
            if (cell.engine == target->engine().name) {
                withdraw_if_flaky(*target, cell.trials);
                conclude(cell);
                note_deployment(member, cell);
            }
        }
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
    settle(side_by_side, measure_side_by_side(side_by_side, jobs, checkpoint), plan, checkpoint,
           results);
    for (const GroupMember& member : in_turn) {
        settle({member}, measure_in_turn({member}, checkpoint), plan, checkpoint, results);
    }
    // What touches host-wide state runs with nothing beside it.
    settle(sharing, measure_in_turn(sharing, checkpoint), plan, checkpoint, results);
    checkpoint.discard();
}

} // namespace

MeasureResult measure(Plan plan) {
    const auto started = Clock::now();
    plan.options.probes_protections_only = !plan.request.stacks;
    Results results{.hosts = {describe_host(plan, Measurement::run)}, .cells = {}};
    const Failures failures =
        with_plan(plan, results, [&](Rig& rig) { measure_with(rig, plan, results); });
    put_in_order(results, engine_names(plan));
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

} // namespace stackrig
