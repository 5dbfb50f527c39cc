#include "matrices/check.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "matrices/engine_group.hpp"
#include "matrices/host_record.hpp"
#include "matrices/routing.hpp"
#include "results/verdict.hpp"

#include "reports/evidence.hpp"
#include "search/blame.hpp"
#include "trials/exposure/summary.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// A route holds one policy of a layer, so a second would only take the first's place.
Expected<> check_no_rival(const Placement& placement, const Stack& placed) {
    for (const Placement& each : placed) {
        if (each.policy.layer() == placement.policy.layer() &&
            each.route.name == placement.route.name && each.policy.layer() != LayerId::settings) {
            return because(
                fmt::format("not applied: the route has '{}' already; check each by itself, or "
                            "name the one that you deploy in a policy file",
                            each.policy.name));
        }
    }
    return {};
}

Cell cell_for(EngineUnderTest& target, const EnginePlan& plan, LayerId id,
              const std::vector<Cell>& earlier) {
    const auto planned = std::ranges::find(plan.cells, id, &CellPlan::layer);
    Cell cell =
        open_cell(target, planned == plan.cells.end() ? CellPlan{id, {}, {}, {}} : *planned);
    cell.layer.copy += static_cast<int>(
        std::ranges::count_if(earlier, [&](const Cell& each) { return each.layer.id == id; }));
    return cell;
}

} // namespace

std::optional<Finding> keep_active_lsm(Plan& plan) {
    for (const auto& [one, other] :
         {std::pair{LayerId::apparmor, LayerId::selinux}, {LayerId::selinux, LayerId::apparmor}}) {
        const auto is_asked_anyway = [id = other](const Policy& each) {
            return each.layer() == id && each.origin.is_a_containers();
        };
        if (has(plan.layers, one) && has(plan.layers, other) && layer(one).host_supports() &&
            std::ranges::none_of(plan.policies, is_asked_anyway)) {
            std::erase_if(plan.policies,
                          [id = other](const Policy& each) { return each.layer() == id; });
            return Finding{Finding::Kind::other_lsm, one, {name_of(other)}};
        }
    }
    return std::nullopt;
}

void require_one_engine(const Plan& plan, const std::string& subcommand) {
    if (plan.engines.size() != 1) {
        throw InputError("`" + subcommand +
                         "` takes one engine; name it with --engine, --unit or -- COMMAND");
    }
}

std::vector<Cell> check_stack(EngineUnderTest& target, const EnginePlan& plan, const Stack& stack) {
    std::vector<Cell> cells;
    Stack possible;
    for (const Placement& placement : stack) {
        Cell& cell = cells.emplace_back(cell_for(target, plan, placement.policy.layer(), cells));
        const auto allowed =
            check_no_rival(placement, possible).and_then([&] { return target.can_try(placement); });
        if (!allowed) {
            Trial& trial = cell.trials.emplace_back(open_trial(placement));
            trial.outcome = Outcome::skipped;
            trial.detail = allowed.error();
        } else {
            possible.push_back(placement);
        }
    }
    target.probes().stacks.clear();
    if (!possible.empty()) {
        progress(target.engine().name + ": " + join(layers_in(possible), ", "));
        std::vector<Trial> trials = try_and_blame(target, possible);
        for (auto trial = trials.begin(); Cell & cell : cells) {
            if (cell.trials.empty()) {
                cell.trials.push_back(std::move(*trial++));
            }
        }
    }
    if (target.options().probes) {
        note_exposure(target, target.available(), possible);
    }
    target.close();
    for (Cell& cell : cells) {
        withdraw_if_flaky(target, cell.trials);
        conclude(cell);
    }
    return cells;
}

MeasureResult check(Plan plan) {
    require_one_engine(plan, "check");
    plan.options.relaunch = true;
    plan.options.probes = true;
    const EnginePlan& engine = plan.engines.front();
    const auto note = keep_active_lsm(plan);
    const Stack stack = deployed_stack(plan);
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, Measurement::check)}, .cells = {}};
    const Failures failures = with_plan(plan, results, [&](Rig& rig) {
        EngineUnderTest target(rig, engine.engine, engine.launcher);
        results.cells = check_stack(target, engine, stack);
        results.hosts[0].engines = {target.record()};
    });
    for (Cell& cell : results.cells) {
        if (note && (cell.layer == LayerId::apparmor || cell.layer == LayerId::selinux)) {
            add_finding(cell.trials.front(), *note);
        }
    }
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

} // namespace stackrig
