#include "matrices/earned_label.hpp"

#include "policies/policy_file.hpp"
#include "results/grading.hpp"
#include "search/easing.hpp"
#include "trials/trial.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// The shipped profiles, domains or maps that the route was not given. A host's own profile cannot
/// be eased, and nor can a map.
Candidates shipped_in_place_of(const Candidates& given) {
    static const std::vector<Policy> shipped = load_policies({"default"}).policies;
    const LayerId id = given.front().policy.layer();
    Candidates others;
    for (Policy policy : another_may_land(id) ? shipped : std::vector<Policy>{}) {
        const auto is_same = [&](const Placement& each) {
            return policy_table(each.policy.rule) == policy_table(policy.rule);
        };
        policy.files.clear();
        // A policy of the user's may have the same name.
        policy.name = "default:" + policy.name;
        const Placement other{policy, given.front().route, given.front().runner};
        if (policy.layer() == id && std::ranges::none_of(given, is_same) && can_express(other)) {
            others.push_back(other);
        }
    }
    return others;
}

class MilderPolicies {
public:
    MilderPolicies(EngineUnderTest& target, Cell& cell) : target_(target), cell_(cell) {}

    [[nodiscard]] bool is_negative() {
        conclude(cell_);
        return cell_.effort > Effort::redeploy && !target_.baseline(target_.launcher_for({})).fault;
    }

    void try_route(const Candidates& given) {
        const bool misses = std::ranges::any_of(cell_.trials, [&](const Trial& trial) {
            return is_on_route(trial, given.front()) && trial.outcome == Outcome::not_landed;
        });
        // Only a smaller set of capabilities may land where a larger one has not.
        if (!misses || cell_.layer == LayerId::cap_drop) {
            ease_mildest_first(given);
        }
        if (misses) {
            return;
        }
        const Candidates others = shipped_in_place_of(given);
        for (const Placement& other : others) {
            if (is_negative() && target_.can_try(other)) {
                cell_.trials.push_back(try_in_place_of_given(target_, other, {}));
            }
        }
        ease_mildest_first(others);
    }

private:
    void ease_mildest_first(const Candidates& candidates) {
        for (auto each = candidates.rbegin(); each != candidates.rend() && is_negative(); ++each) {
            const auto failed = std::ranges::find_if(
                cell_.trials, [&](const Trial& trial) { return is_trial_of(trial, *each); });
            if (failed == cell_.trials.end()) {
                continue;
            }
            // A stricter policy needs all that this one does.
            if (const auto trial = try_eased(target_, *each, *failed)) {
                cell_.trials.push_back(*trial);
                return;
            }
        }
    }

    EngineUnderTest& target_;
    Cell& cell_;
};

void earn_label(EngineUnderTest& target, const CellPlan& plan, Cell& cell) {
    std::vector<Candidates> routes = plan.routes;
    std::ranges::stable_sort(routes, {}, [](const Candidates& each) {
        return std::pair(rung_of(each.front()), each.front().route.host_wide());
    });
    MilderPolicies milder(target, cell);
    for (const Candidates& given : routes) {
        milder.try_route(given);
    }
    if (milder.is_negative() && cell.effort == Effort::not_exposed &&
        !target.engine().has_no_other_routes &&
        std::ranges::all_of(routes,
                            [](const Candidates& each) { return each[0].route.wraps_launch(); })) {
        cell.findings.push_back({Finding::Kind::launch_only, plan.layer});
    }
    // So that a script which reads the label can tell, without going through the trials.
    if (const Trial* answer = eased_answer(cell)) {
        cell.findings.push_back(*finding_of(answer->findings, Finding::Kind::had_to_allow));
    }
}

} // namespace

void earn_labels(const EngineGroup& group, std::vector<Cell>& cells) {
    for (const auto& [plans, target] : group) {
        for (Cell& cell : cells) {
            const auto plan = std::ranges::find(plans, cell.layer.id, &CellPlan::layer);
            if (cell.engine == target->engine().name && plan != plans.end()) {
                earn_label(*target, **plan, cell);
            }
        }
    }
}

std::optional<Placement> placement_of(EngineUnderTest& target, const CellPlan& plan,
                                      const Trial& trial) {
    const Finding* allowed = finding_of(trial.findings, Finding::Kind::had_to_allow);
    const bool was_eased = allowed != nullptr && !allowed->values.empty();
    for (Candidates candidates : plan.routes) {
        append(candidates, shipped_in_place_of(candidates));
        for (const Placement& each : candidates) {
            if (!is_on_route(trial, each) || (was_eased && plan.layer == LayerId::selinux)) {
                continue;
            }
            const Baseline& baseline = target.baseline(target.launcher_for({each}));
            for (const auto& made : {std::optional(was_eased ? eased(each, allowed->values) : each),
                                     merged_with_own(each, baseline)}) {
                if (made && is_trial_of(trial, *made)) {
                    return made;
                }
            }
        }
    }
    return std::nullopt;
}

} // namespace stackrig
