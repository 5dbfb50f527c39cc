#include "matrices/engine_group.hpp"

#include "host/identity.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "results/verdict.hpp"
#include "trials/read_back.hpp"
#include "trials/search/cause.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <list>

namespace stackrig {
namespace {

/// Whether a milder policy on the same route could still tell something new.
bool worth_going_on(const Trial& trial, LayerId layer) {
    if (trial.outcome == Outcome::not_landed) {
        return another_may_land(layer);
    }
    // A policy may be skipped for a reason of its own, such as a profile that is not loaded.
    return !holds(trial) && trial.outcome != Outcome::inconclusive;
}

/// One engine's way down one ladder.
struct Climb {
    Subject* subject;
    const Ladder* ladder;
    Cell* cell;
    /// The policy files for which the route is decided.
    Strings decided = {};

    void take(const Trial& trial, LayerId layer) {
        cell->trials.push_back(trial);
        if (!worth_going_on(trial, layer)) {
            append(decided, trial.policy_files);
        }
    }

    [[nodiscard]] bool needs(const Policy& policy) const {
        return std::ranges::any_of(policy.files,
                                   [&](const std::string& file) { return !has(decided, file); });
    }
};

/// Every host-wide route is on the same rung, so once any route works, none can lower the effort.
bool can_spare(const Climb& climb) {
    return climb.subject->rig().settings().fewer_restarts &&
           climb.ladder->front().route.host_wide() &&
           std::ranges::count(climb.cell->trials, Outcome::works, &Trial::outcome) > 0;
}

/// The ladders are the same route's, so they have the same policies.
void climb_together(std::vector<Climb> climbs, const Notebook& notebook) {
    std::erase_if(climbs, [](const Climb& climb) {
        const bool spared = can_spare(climb);
        if (spared) {
            climb.cell->untried_routes.push_back(climb.ladder->front().route.name);
        }
        return spared;
    });
    for (std::size_t step = 0; !climbs.empty() && step < climbs.front().ladder->size(); ++step) {
        std::vector<Experiment> experiments;
        std::vector<Climb*> going;
        for (Climb& climb : climbs) {
            const auto& [policy, route, runner] = climb.ladder->at(step);
            if (!climb.needs(policy)) {
                climb.cell->untried_policies.push_back(
                    fmt::format("{}: {} (an earlier one decided)", route.name, policy.name));
                continue;
            }
            if (const auto earlier =
                    notebook.recall(climb.subject->engine(), climb.ladder->at(step))) {
                climb.take(*earlier, policy.layer());
                continue;
            }
            progress(fmt::format("{}: {} '{}' on {}", climb.cell->engine, climb.cell->layer,
                                 policy.name, route.name));
            experiments.push_back({climb.subject, {climb.ladder->at(step)}});
            going.push_back(&climb);
        }
        auto trials = run_trials(experiments);
        for (std::size_t i = 0; i < going.size(); ++i) {
            const auto& [subject, stack] = experiments[i];
            Trial& trial = trials[i].front();
            if (trial.cause) {
                trial.cause = find_cause(*subject, stack, *trial.cause);
            }
            if (subject->flaky()) {
                notebook.retract(subject->engine());
            } else {
                notebook.note(subject->engine(), stack[0], trial);
            }
            going[i]->take(trial, stack[0].policy.layer());
        }
    }
}

/// Ladders with the same key are climbed together.
std::string key_of(const Ladder& ladder, const std::string& engine) {
    const auto& [policy, route, runner] = ladder.front();
    return fmt::format("{} {} {} {} {}", name_of(policy.layer()), name_of(runner), route.unit,
                       route.file.string(), route.host_wide() ? "" : engine + " " + route.name);
}

} // namespace

Cell open_cell(Subject& subject, const CellPlan& plan) {
    Cell cell;
    cell.engine = subject.engine().name;
    cell.layer = name_of(plan.layer);
    cell.host = host_name();
    cell.engine_only = subject.engine().engine_only;
    cell.untried_routes = plan.untried_routes;
    cell.untried_policies = plan.untried_policies;
    if (!subject.unavailable() && !layer(plan.layer).host_lacks()) {
        if (const Baseline& baseline = subject.baseline(subject.launcher_for({}));
            !baseline.fault) {
            note_posture(cell, plan.layer, baseline.runs.front().settled_threads(),
                         baseline.inherited);
        }
    }
    if (subject.engine().shape == Engine::Shape::command &&
        subject.rig().settings().workload.expected.empty()) {
        cell.notes.emplace_back("exit status only");
    }
    return cell;
}

std::vector<Cell> measure_party(const Party& party, const Notebook& notebook) {
    std::list<Cell> cells;
    std::vector<std::pair<std::string, std::vector<Climb>>> groups;
    for (const auto& [plans, subject] : party) {
        for (const CellPlan* planned : plans) {
            Cell& cell = cells.emplace_back(open_cell(*subject, *planned));
            for (const Ladder& ladder : planned->ladders) {
                const std::string key = key_of(ladder, cell.engine);
                auto group = std::ranges::find(groups, key, [](const auto& g) { return g.first; });
                group = group == groups.end() ? groups.insert(group, {key, {}}) : group;
                group->second.push_back({subject, &ladder, &cell});
            }
        }
    }
    // One route's edits follow each other, so that a single restart takes one off and the next on.
    std::ranges::stable_sort(groups, {}, [](const auto& group) {
        const Route& route = group.second.front().ladder->front().route;
        return std::pair(route.host_wide(), route.unit);
    });
    for (const auto& [key, climbs] : groups) {
        climb_together(climbs, notebook);
    }
    return {std::make_move_iterator(cells.begin()), std::make_move_iterator(cells.end())};
}

} // namespace stackrig
