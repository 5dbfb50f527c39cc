#include "matrices/check.hpp"

#include "host/error.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "matrices/engine_group.hpp"
#include "matrices/routing.hpp"
#include "matrices/worker.hpp"
#include "search/easing.hpp"
#include "trials/engine_under_test.hpp"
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

/// No host runs both LSMs. Returns a finding if the plan has both, and one is active.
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

/// Probes the engine's defaults on another core, where its launches share nothing.
class EarlyProbe {
public:
    EarlyProbe(EngineUnderTest& target, const Stack& stack) {
        const Engine& engine = target.engine();
        const Runner launcher = target.launcher_for(stack);
        if (!engine.concurrent || engine.shape != Engine::Shape::one_shot || engine.image ||
            engine.has_host_wide_route() || usable_cores() == 1 ||
            target.baseline(launcher).fault) {
            return;
        }
        // The probe also tries the paths that the stack names.
        const Subject subject = target.subject_of(stack);
        worker_.emplace(target, [&] {
            target.probe({}, launcher);
            return std::vector<Cell>{};
        });
        Standard starts = target.standard();
        starts.claims = {Claim::first_start, Claim::restart};
        starts.confirm = Standard::Confirm::nothing;
        starts.blames = false;
        // Under a stack that breaks the engine, only the report needs the answers.
        if (survives(target.ask(subject, starts))) {
            finish();
        }
    }

    void finish() {
        if (worker_) {
            worker_->hand_in(Deadline::max());
            worker_.reset();
        }
    }

private:
    std::optional<Worker> worker_;
};

/// A trial for each placement. If the stack harms the engine, the layers to blame get that outcome
/// and its cause, and the others are tried without them.
std::vector<Trial> try_together(EngineUnderTest& target, const Stack& stack) {
    progress(target.engine().name + ": " + join(layers_in(stack), ", "));
    Standard whole = target.standard();
    whole.blames = false;
    // The report shows the exposure of any stack that runs, whatever its verdict.
    if (!run_trials({{&target, stack, whole}}).front().front().postures.empty()) {
        target.probe(stack, target.launcher_for(stack), whole.confirm);
    }
    std::vector<Trial> trials = run_trials({{&target, stack}}).front();
    std::map<std::vector<LayerId>, Cause> causes;
    for (Trial& trial : trials) {
        if (!trial.cause) {
            continue;
        }
        if (!causes.contains(trial.blamed)) {
            Stack guilty;
            for (const Trial& other : trials) {
                if (other.blamed == trial.blamed) {
                    guilty.push_back(stack[other.place]);
                }
            }
            causes[trial.blamed] =
                find_cause(target, guilty, trial, after(target.options().cause_time));
        }
        trial.cause = causes[trial.blamed];
    }
    return trials;
}

} // namespace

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
            cell.trials = {untried(open_trial(placement),
                                   {Reason::Kind::cannot_try, {printable(allowed.error())}})};
        } else {
            possible.push_back(placement);
        }
    }

    if (!possible.empty()) {
        EarlyProbe early(target, possible);
        std::vector<Trial> trials = try_together(target, possible);
        early.finish();
        for (auto trial = trials.begin(); Cell & cell : cells) {
            if (cell.trials.empty()) {
                cell.trials.push_back(std::move(*trial++));
            }
        }
    }
    note_exposure(target, possible);
    return cells;
}

Plan without_policies(Plan plan) {
    plan.request.policies.clear();
    plan.request.layers.clear();
    plan.request.routes.clear();
    plan.policies.clear();
    plan.layers.clear();
    for (EnginePlan& each : plan.engines) {
        each.cells.clear();
    }
    return plan;
}

MeasureResult check(Plan plan, Measurement command) {
    const auto other_lsm = keep_active_lsm(plan);
    std::vector<Stack> stacks;
    for (const EnginePlan& each : plan.engines) {
        Plan alone = plan;
        alone.engines = {each};
        stacks.push_back(deployed_stack(alone, command == Measurement::probe
                                                   ? SeveralRoutes::take_first
                                                   : SeveralRoutes::refuse));
    }
    return with_plan(plan, command, [&](Rig& rig, Results& results) {
        for (auto stack = stacks.begin(); const EnginePlan& each : plan.engines) {
            EngineUnderTest target(rig, each.engine, each.launcher);
            std::vector<Cell> cells = check_stack(target, each, *stack++);
            for (Cell& cell : cells) {
                if (other_lsm && cell.layer == other_lsm->layer.value()) {
                    cell.trials.front().origin.push_back(*other_lsm);
                }
            }
            results.hosts[0].engines.push_back(target.finish(cells));
            append(results.cells, cells);
        }
    });
}

} // namespace stackrig
