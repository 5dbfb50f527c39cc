#include "matrices/measurement.hpp"

#include "engines/binaries.hpp"
#include "host/error.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "trials/rig.hpp"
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

HostRecord host_for(const Plan& plan, Measurement command) {
    HostRecord host = describe_host();
    host.command = command;
    host.strict = plan.options.strict;
    host.repeat = plan.options.repeat;
    host.allow_weaker = plan.options.allow_weaker;
    host.accepted = plan.options.accepted;
    host.arguments = plan.arguments;
    host.workload = plan.options.workload.or_default().command;
    host.warnings = plan.warnings;
    std::ranges::transform(plan.policies, std::back_inserter(host.policies), policy_record);
    std::ranges::transform(plan.other_settings, std::back_inserter(host.policies), policy_record);
    return host;
}

/// Throws InputError if a daemon's config that the plan would edit is not fit for it.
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

} // namespace

MeasureResult with_plan(Plan& plan, Measurement command,
                        const std::function<void(Rig&, Results&)>& work) {
    const auto started = Clock::now();
    Results results{.hosts = {host_for(plan, command)}, .cells = {}};
    Failures failures;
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
            work(rig, results);
            results.hosts[0].launches = rig.tally->launches;
            results.hosts[0].launch_milliseconds = rig.tally->milliseconds;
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
        failures = {std::current_exception()};
    }
    judge_again(results);
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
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
            cell.trials = {untried(first_trial(wanted, each.launcher),
                                   {Reason::Kind::not_measured, {printable(why)}})};
            conclude(cell);
        }
    }
}

} // namespace stackrig
