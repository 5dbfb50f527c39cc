#include "trials/merged_policy.hpp"

#include "layers/filter_profile.hpp"

namespace stackrig {

std::optional<Placement> merged_with_own(const Placement& placement, const Baseline& baseline) {
    const auto* rule = std::get_if<SeccompRule>(&placement.policy.rule);
    const Threads threads = baseline.runs.front().settled_threads();
    if (rule == nullptr || rule->profile || placement.route.target() != PolicyTarget::sandbox ||
        threads.empty() || !threads.front().filters || threads.front().filters->empty()) {
        return std::nullopt;
    }
    Placement merged = placement;
    merged.policy.name += "+own";
    merged.policy.rule = rule_for(profile_within(*threads.front().filters, *rule));
    return can_express(merged) ? std::optional(merged) : std::nullopt;
}

} // namespace stackrig
