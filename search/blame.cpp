#include "search/blame.hpp"

#include "reports/evidence.hpp"
#include "results/verdict.hpp"
#include "search/cause.hpp"
#include "trials/trial.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// What the failure said, if there is a cause to look for.
std::optional<Cause> failure_in(const std::vector<Trial>& trials, const Stack& stack) {
    const Trial& first = trials.front();
    if (!first.losses.empty()) {
        return Cause{.summary = differences_text(first.losses)};
    }
    // The kernel refuses some pairs at exec, before the engine has any say.
    if (first.outcome == Outcome::rejected &&
        (stack.size() > 1 || has_layer(stack, LayerId::settings))) {
        return Cause{.summary = first.detail};
    }
    return first.cause;
}

/// `whole` is a blameless layer's trial in the whole stack, and `rest` its trial without the layers
/// to blame.
void acquit(Trial& whole, Trial rest, const Cause& cause) {
    // A weakened engine did run, so the read-back of the whole stack stands unless it was a pass.
    const bool was_read = !whole.losses.empty();
    if (was_read && (whole.outcome != Outcome::weakens || rest.proof != whole.proof ||
                     rest.outcome == Outcome::not_landed)) {
        return;
    }
    whole = std::move(rest);
    Finding left_out{Finding::Kind::tried_without};
    std::ranges::transform(cause.layers, std::back_inserter(left_out.values), word_for<LayerId>);
    add_finding(whole, left_out);
}

} // namespace

std::vector<Trial> try_and_blame(EngineUnderTest& target, const Stack& stack) {
    std::vector<Trial> trials = run_trials({{&target, stack}}).front();
    const auto seen = failure_in(trials, stack);
    if (!seen) {
        return trials;
    }
    const Cause cause = find_cause(target, stack, goal_missed_by(trials.front()), *seen);
    const auto is_blameless = [&](const Placement& each) {
        return !cause.layers.empty() && !has(cause.layers, each.policy.layer());
    };
    Stack rest;
    std::ranges::copy_if(stack, std::back_inserter(rest), is_blameless);
    std::vector<Trial> again = rest.empty() ? std::vector<Trial>{} : try_and_blame(target, rest);
    auto next = again.begin();
    for (std::size_t i = 0; i < stack.size(); ++i) {
        if (is_blameless(stack[i])) {
            acquit(trials[i], std::move(*next++), cause);
        } else {
            trials[i].cause = cause;
        }
    }
    return trials;
}

} // namespace stackrig
