#include "results/verdict.hpp"

#include <algorithm>

namespace stackrig {
namespace {

const Trial* first_with(const Cell& cell, Outcome outcome) {
    const auto found = std::ranges::find(cell.trials, outcome, &Trial::outcome);
    return found == cell.trials.end() ? nullptr : &*found;
}

bool route_has(const Cell& cell, const std::string& route, Outcome outcome) {
    return std::ranges::any_of(cell.trials, [&](const Trial& trial) {
        return trial.route == route && trial.outcome == outcome;
    });
}

std::string why_undecided(const Cell& cell) {
    if (first_with(cell, Outcome::already) != nullptr) {
        return "the engine meets the policy already, so the trial says nothing about the route";
    }
    if (first_with(cell, Outcome::unverified) != nullptr) {
        return "the settings were accepted, and cannot be read back";
    }
    if (const Trial* rejected = first_with(cell, Outcome::rejected)) {
        return "a route could not be set up: " + rejected->detail;
    }
    if (!cell.untried_routes.empty()) {
        return "these routes were not tried: " + join(cell.untried_routes, ", ");
    }
    return "no route that the engine declares can express the policy";
}

/// The first rule that fits decides.
void decide_effort(Cell& cell) {
    for (const Trial& trial : cell.trials) {
        if (trial.outcome == Outcome::works ||
            (trial.outcome == Outcome::weakens && trial.losses_allowed)) {
            cell.effort = std::min(cell.effort.value_or(trial.rung), trial.rung);
        }
    }
    if (cell.effort) {
        return;
    }
    for (const Outcome open : {Outcome::inconclusive, Outcome::skipped}) {
        if (const Trial* trial = first_with(cell, open)) {
            cell.reason = trial->detail;
            return;
        }
    }
    const auto misses = [&](const Trial& trial) {
        return route_has(cell, trial.route, Outcome::not_landed);
    };
    // A limit that only starves the launcher never reached the engine.
    const auto blocks = [&](const Trial& trial) { return harms(trial) && !misses(trial); };
    if (std::ranges::any_of(cell.trials, blocks)) {
        cell.effort = Effort::engine_blocks;
    } else if (is_beyond_launch(cell)) {
        cell.reason = "not reached by the launch";
    } else if (!cell.trials.empty() && cell.untried_routes.empty() &&
               std::ranges::all_of(cell.trials, misses)) {
        cell.effort = Effort::not_exposed;
    } else {
        cell.reason = why_undecided(cell);
    }
}

Label label_of(const Cell& cell) {
    if (cell.applied == Applied::yes || cell.applied == Applied::partial) {
        return Label::pass;
    }
    if (cell.effort) {
        // In the order of Effort.
        constexpr std::array labels{Label::stack_trivial, Label::stack_policy,
                                    Label::stack_redeploy, Label::not_exposed,
                                    Label::engine_blocks};
        return labels.at(static_cast<std::size_t>(*cell.effort));
    }
    const bool skipped = first_with(cell, Outcome::skipped) != nullptr &&
                         first_with(cell, Outcome::inconclusive) == nullptr;
    return skipped ? Label::skipped : Label::inconclusive;
}

} // namespace

Applied applied_from(const Coverage& threads) {
    if (threads.total == 0) {
        return Applied::unknown;
    }
    if (threads.covered == 0) {
        return Applied::no;
    }
    return threads.covered == threads.total ? Applied::yes : Applied::partial;
}

void conclude(Cell& cell) {
    cell.effort.reset();
    cell.reason.clear();
    decide_effort(cell);
    cell.label = label_of(cell);
}

bool is_beyond_launch(const Cell& cell) {
    return has_finding(cell.findings, Finding::Kind::launch_only) &&
           first_with(cell, Outcome::inconclusive) == nullptr;
}

const Trial* eased_answer(const Cell& cell) {
    const auto found = std::ranges::find_if(cell.trials, [](const Trial& trial) {
        return holds(trial) && trial.outcome != Outcome::already &&
               has_finding(trial.findings, Finding::Kind::had_to_allow);
    });
    return found == cell.trials.end() ? nullptr : &*found;
}

bool could_not_measure(const Results& results) {
    const auto open = [](const Cell& cell) {
        return (cell.label == Label::inconclusive && !is_beyond_launch(cell)) ||
               first_with(cell, Outcome::inconclusive) != nullptr;
    };

    // Each of its layers has worked alone, so only a failure that comes and goes leaves none.
    const auto has_flaky_stack = [](const HostRecord& host) {
        return std::ranges::any_of(host.engines, [](const EngineRecord& engine) {
            return engine.stack && engine.stack->layers.empty() && !engine.stack->left_out.empty();
        });
    };
    return std::ranges::any_of(results.cells, open) ||
           std::ranges::any_of(results.hosts, has_flaky_stack) ||
           std::ranges::all_of(results.cells, &Cell::was_skipped);
}

bool holds(const Trial& trial) {
    return trial.outcome == Outcome::works || trial.outcome == Outcome::already ||
           (trial.outcome == Outcome::weakens && trial.losses_allowed);
}

bool harms(const Trial& trial) {
    return trial.outcome == Outcome::breaks || trial.outcome == Outcome::hangs ||
           (trial.outcome == Outcome::weakens && !trial.losses_allowed);
}

CheckVerdict judge_check(const Results& results) {
    CheckVerdict verdict = results.cells.empty() ? CheckVerdict::incomplete : CheckVerdict::passed;
    for (const Cell& cell : results.cells) {
        const Trial& trial = cell.trials.at(0);
        const auto host = std::ranges::find(results.hosts, cell.host, &HostRecord::name);
        const bool unverified = trial.proof == Proof::asserted;
        // A loss is a fact, whatever else is unknown of the layer.
        if (!trial.losses.empty() && !trial.losses_allowed) {
            return CheckVerdict::failed;
        }
        if (trial.outcome == Outcome::skipped || trial.outcome == Outcome::inconclusive ||
            (unverified && host != results.hosts.end() && host->strict)) {
            verdict = CheckVerdict::incomplete;
        } else if (!holds(trial) && trial.outcome != Outcome::unverified) {
            return CheckVerdict::failed;
        }
    }
    return verdict;
}

} // namespace stackrig
