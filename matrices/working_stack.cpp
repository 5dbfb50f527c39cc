
#include "host/progress.hpp"
#include "host/text.hpp"
#include "layers/syscalls.hpp"
#include "matrices/earned_label.hpp"
#include "results/grading.hpp"
#include "search/draft.hpp"
#include "trials/engine_under_test.hpp"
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
        if (fits(each) && try_alone(target, each).outcome == Outcome::works) {
            return each;
        }
    }
    return working.front();
}

} // namespace

StackRecord measure_working_stack(const GroupMember& member, const std::vector<Cell>& cells) {
    EngineUnderTest& target = *member.target;
    std::vector<Proposals> proposals;
    Strings apart;
    for (const CellPlan* plan : member.cells) {
        const Cell& cell = *std::ranges::find(cells, CellLayer(plan->layer), &Cell::layer);
        if (const auto placement = strictest_that_works(target, *plan, cell)) {
            proposals.push_back({{name_of(plan->layer), *placement, {}}});
        } else if (cell.effort && cell.effort <= Effort::redeploy) {
            apart.push_back(name_of(plan->layer));
        }
    }
    Draft draft(target, false);
    draft.add_in_groups(proposals);
    const Stack stack = draft.stack();
    StackRecord record;
    if (!stack.empty()) {
        const Trial whole = run_trials({{&target, stack}}).front().front();
        record.subject = whole.subject;
        record.postures = whole.postures;
        constexpr int pairs = 3;
        const Timing timing = time_launches(target, stack, pairs);
        record.milliseconds_without = timing.without.whole;
        record.milliseconds_with = timing.with.whole;
        for (const std::string& name : apart) {
            draft.note(name, "it works only under another runner, or with its domain amended");
        }
    }
    for (const auto& [policy, route, runner] : stack) {
        const auto* limit = std::get_if<PidsMaxRule>(&policy.rule);
        record.layers.push_back({policy.layer(),
                                 limit == nullptr ? policy.name : std::to_string(limit->max),
                                 route.name});
    }
    Tightening found;
    draft.report(found);
    record.omitted = found.omitted;
    note_exposure(target, stack);
    return record;
}

} // namespace stackrig
