#include "matrices/check.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "matrices/host_record.hpp"
#include "matrices/party.hpp"
#include "matrices/results/verdict.hpp"
#include "matrices/search/cause.hpp"
#include "matrices/trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// No host runs both LSMs. Returns a note if the plan has both, and one is active.
std::optional<std::string> keep_active_lsm(EnginePlan& plan, const std::vector<LayerId>& layers) {
    for (const auto& [one, other] :
         {std::pair{LayerId::apparmor, LayerId::selinux}, {LayerId::selinux, LayerId::apparmor}}) {
        if (has(layers, one) && has(layers, other) && !layer(one).host_lacks()) {
            std::erase_if(plan.cells,
                          [id = other](const CellPlan& cell) { return cell.layer == id; });
            return fmt::format("{} is this host's LSM, so the policy's {} was left out",
                               name_of(one), name_of(other));
        }
    }
    return std::nullopt;
}

Placement placement_for(const Plan& plan, const CellPlan& cell) {
    const std::string& name = name_of(cell.layer);
    const Policy& first = *std::ranges::find(plan.policies, cell.layer, &Policy::layer);
    Strings ways;
    for (const Ladder& ladder : cell.ladders) {
        ways.push_back(fmt::format("{} ({})", ladder[0].route.name, name_of(ladder[0].runner)));
    }
    if (ways.size() > 1) {
        throw InputError(fmt::format("{0} could go on {1}; say where you deploy it, with "
                                     "--route {0}=NAME or --route NAME",
                                     name, join(ways, " or ")));
    }
    if (ways.empty() || cell.ladders[0][0].policy.name != first.name) {
        throw InputError(fmt::format("no route that was chosen can take the {} policy '{}'; choose "
                                     "another with --route or --runner",
                                     name, first.name));
    }
    return cell.ladders[0][0];
}

} // namespace

void require_one_engine(const Plan& plan, const std::string& subcommand) {
    if (plan.engines.size() != 1) {
        throw InputError("`" + subcommand +
                         "` takes one engine; name it with --engine, --unit or -- COMMAND");
    }
}

std::vector<Cell> check_stack(Subject& subject, const EnginePlan& plan, const Stack& stack) {
    std::vector<Cell> cells;
    Stack possible;
    for (const Placement& placement : stack) {
        Cell& cell = cells.emplace_back(open_cell(
            subject, *std::ranges::find(plan.cells, placement.policy.layer(), &CellPlan::layer)));
        if (subject.obstacle_to(placement)) {
            cell.trials = run_trials({{&subject, {placement}}}).front();
        } else {
            possible.push_back(placement);
        }
    }
    if (!possible.empty()) {
        progress(subject.engine().name + ": " + join(layers_in(possible), ", "));
        std::vector<Trial> trials = run_trials({{&subject, possible}}).front();
        auto seen = trials.front().cause;
        // The kernel refuses some pairs at exec, before the engine has any say.
        if (trials.front().outcome == Outcome::rejected && possible.size() > 1) {
            seen = Cause{.summary = trials.front().detail};
        }
        const auto cause = seen ? std::optional(find_cause(subject, possible, *seen)) : seen;
        for (auto trial = trials.begin(); Cell & cell : cells) {
            if (cell.trials.empty()) {
                cell.trials.emplace_back(std::move(*trial++)).cause = cause;
            }
        }
    }
    subject.close();
    for (Cell& cell : cells) {
        withdraw_if_flaky(subject, cell.trials);
        conclude(cell);
    }
    return cells;
}

Results check(Plan plan) {
    require_one_engine(plan, "check");
    EnginePlan& engine = plan.engines.front();
    const auto note = keep_active_lsm(engine, plan.layers);
    Stack stack;
    for (const CellPlan& cell : engine.cells) {
        stack.push_back(placement_for(plan, cell));
    }
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, "check")}, .cells = {}};
    with_rig(plan.settings, [&](Rig& rig) {
        check_editable(plan);
        Subject subject(rig, engine.engine, engine.launcher, has_layer(stack, LayerId::seccomp));
        results.cells = check_stack(subject, engine, stack);
        results.hosts[0].engines = {subject.record()};
    });
    for (Cell& cell : results.cells) {
        if (note && (cell.layer == "apparmor" || cell.layer == "selinux")) {
            cell.trials.front().notes.push_back(*note);
        }
    }
    results.hosts[0].milliseconds = since(started).count();
    return results;
}

} // namespace stackrig
