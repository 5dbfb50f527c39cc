#include "matrices/working_stack.hpp"

#include "host/overloaded.hpp"
#include "host/progress.hpp"
#include "layers/syscalls.hpp"
#include "matrices/cell_correction.hpp"
#include "matrices/earned_label.hpp"
#include "results/verdict.hpp"
#include "trials/exposure/summary.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <bit>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Higher is stricter. Profiles and domains have no such order, and keep that of their files.
std::int64_t strictness_of(const Rule& rule) {
    return std::visit(
        Overloaded{
            [](const SeccompRule& r) { return static_cast<std::int64_t>(forbidden_by(r).count()); },
            [](const CapDropRule& r) {
                return static_cast<std::int64_t>(std::popcount(r.dropped));
            },
            [](const PidsMaxRule& r) { return -static_cast<std::int64_t>(r.max); },
            [](const UserNsRule& r) {
                return static_cast<std::int64_t>(r.range().outside) - r.range().count;
            },
            [](const auto&) { return std::int64_t{}; },
        },
        rule);
}

bool is_tighter(const Placement& one, const Placement& other) {
    const auto order = [](const Placement& each) {
        return std::tuple(-strictness_of(each.policy.rule), rung_of(each), each.route.host_wide());
    };
    return order(one) < order(other);
}

/// A cell stops at the first policy and route that settle it, and a stricter one may work too.
Stack untried_beside(const Stack& working, const CellPlan& plan, const Cell& cell) {
    Stack untried;
    for (const Candidates& candidates : plan.routes) {
        const std::string& route = candidates.front().route.name;
        const bool reaches = std::ranges::any_of(
            working, [&](const Placement& each) { return each.route.name == route; });
        for (const Placement& each : candidates) {
            const auto was_tried = [&](const Trial& trial) {
                return trial.route == route && trial.policy == each.policy.name;
            };
            if ((reaches || another_may_land(plan.layer)) &&
                std::ranges::none_of(cell.trials, was_tried) &&
                strictness_of(each.policy.rule) > strictness_of(working.front().policy.rule)) {
                untried.push_back(each);
            }
        }
    }
    std::ranges::stable_sort(untried, is_tighter);
    return untried;
}

std::optional<Placement> strictest_that_works(EngineUnderTest& target, const CellPlan& plan,
                                              const Cell& cell) {
    // One launch has one runner.
    const auto fits = [&](const Placement& each) {
        return target.launcher_for({each}) == target.launcher_for({});
    };
    Stack working;
    for (const Trial& trial : cell.trials) {
        const auto placement = holds(trial) && trial.outcome != Outcome::already
                                   ? placement_of(target, plan, trial)
                                   : std::nullopt;
        if (placement && fits(*placement)) {
            working.push_back(*placement);
        }
    }
    if (working.empty()) {
        return std::nullopt;
    }
    std::ranges::stable_sort(working, is_tighter);
    for (const Placement& each : untried_beside(working, plan, cell)) {
        if (fits(each) && try_once({&target, {each}}).front().outcome == Outcome::works) {
            return each;
        }
    }
    return working.front();
}

/// The first of the stack's trials that does not hold, or else any.
Trial try_whole(EngineUnderTest& target, const Stack& stack) {
    progress(target.engine().name + ": " + join(layers_in(stack), ", "));
    const std::vector<Trial> trials =
        run_trials({{.target = &target, .stack = stack, .probes = true}}).front();
    const auto failed = std::ranges::find_if_not(trials, holds);
    return failed == trials.end() ? trials.front() : *failed;
}

Cell& cell_of(const EngineUnderTest& target, LayerId layer, std::vector<Cell>& cells) {
    return *std::ranges::find_if(cells, [&](const Cell& each) {
        return each.engine == target.engine().name && each.layer == layer;
    });
}

/// Each layer is kept if it works with those before it. Those that bring a loss go to `weakening`.
Stack kept_in_turn(EngineUnderTest& target, const Stack& all, StackRecord& record,
                   Stack& weakening) {
    constexpr std::size_t longest = 200;
    Stack kept;
    for (const Placement& each : all) {
        kept.push_back(each);
        const Trial trial = try_whole(target, kept);
        if (holds(trial)) {
            record.postures = trial.postures;
            continue;
        }
        kept.pop_back();
        record.left_out.push_back(fmt::format("{}: {}: {}", name_of(each.policy.layer()),
                                              word_for(trial.outcome),
                                              last_words(trial.detail, longest)));
        if (trial.outcome == Outcome::weakens) {
            weakening.push_back(each);
        }
    }
    return kept;
}

void time_launches(EngineUnderTest& target, const Stack& stack, StackRecord& record) {
    // This order evens out a drift, and a daemon's restarts.
    for (const bool with : {true, false, false, true, true, false}) {
        const Attempt attempt = target.launch(with ? stack : Stack{}, target.launcher_for(stack));
        if (attempt.passed()) {
            (with ? record.milliseconds_with : record.milliseconds_without)
                .push_back(attempt.milliseconds);
        } else if (with) {
            record = {.layers = {},
                      .left_out = {"all: it fails now and then: " + attempt.detail},
                      .postures = {},
                      .milliseconds_without = {},
                      .milliseconds_with = {}};
            return;
        } else {
            target.note_flaky(attempt.detail);
        }
    }
}

} // namespace

StackRecord measure_working_stack(const GroupMember& member, std::vector<Cell>& cells,
                                  const Checkpoint& checkpoint) {
    EngineUnderTest& target = *member.target;
    Stack stack;
    Strings apart;
    for (const CellPlan* plan : member.cells) {
        const Cell& cell = cell_of(target, plan->layer, cells);
        if (const auto placement = strictest_that_works(target, *plan, cell)) {
            stack.push_back(*placement);
        } else if (cell.effort && cell.effort <= Effort::redeploy) {
            apart.push_back(name_of(plan->layer) +
                            ": it works only under another runner, or with its domain amended");
        }
    }
    StackRecord record;
    Stack weakening;
    if (!stack.empty()) {
        if (const Trial whole = try_whole(target, stack); holds(whole)) {
            record.postures = whole.postures;
        } else {
            stack = kept_in_turn(target, stack, record, weakening);
        }
    }
    for (const Placement& each : weakening) {
        const LayerId id = each.policy.layer();
        if (correct_cell(target, **std::ranges::find(member.cells, id, &CellPlan::layer), each,
                         cell_of(target, id, cells), checkpoint)) {
            // A milder policy may now take its place.
            return measure_working_stack(member, cells, checkpoint);
        }
    }
    for (const auto& [policy, route, runner] : stack) {
        const auto* limit = std::get_if<PidsMaxRule>(&policy.rule);
        record.layers.push_back({policy.layer(),
                                 limit == nullptr ? policy.name : std::to_string(limit->max),
                                 route.name});
    }
    if (!stack.empty()) {
        time_launches(target, stack, record);
    }
    if (!record.layers.empty()) {
        append(record.left_out, apart);
    }
    note_exposure(target, target.available(),
                  record.layers.empty() ? std::nullopt : std::optional(stack));
    return record;
}

} // namespace stackrig
