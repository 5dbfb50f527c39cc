#include "results/changes.hpp"

#include "host/hash.hpp"
#include "results/verdict.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

bool is_measured(const Cell& cell) {
    return cell.evidence == "measured" && cell.label != "skipped" &&
           (cell.applied != Applied::unknown || cell.label != "inconclusive");
}

/// The same host's, if merged results have several.
const Cell* counterpart(const Results& results, const Cell& cell) {
    const Cell* found = cell_at(results, cell.engine, cell.layer);
    for (const Cell& each : results.cells) {
        if (each.engine == cell.engine && each.layer == cell.layer && each.host == cell.host) {
            found = &each;
        }
    }
    return found;
}

const Trial* counterpart(const Cell& cell, const Trial& trial) {
    const auto found = std::ranges::find_if(cell.trials, [&](const Trial& each) {
        return each.route == trial.route && each.runner == trial.runner &&
               each.policy == trial.policy;
    });
    return found == cell.trials.end() ? nullptr : &*found;
}

/// Higher is better. An engine that fails is worse off than one that the layer misses.
int merit(const Trial& trial) {
    if (holds(trial)) {
        return 3;
    }
    if (trial.outcome == Outcome::inconclusive || trial.outcome == Outcome::skipped) {
        return 0;
    }
    return trial.outcome == Outcome::not_landed ? 2 : 1;
}

std::string effort_text(const Cell& cell) {
    return cell.effort ? word_for(*cell.effort) : "unknown";
}

std::string outcome_text(const Trial& trial) {
    std::string text = word_for(trial.outcome);
    if (trial.cause && !trial.cause->needs.empty()) {
        return fmt::format("{} ({} {})", text, trial.cause->proven ? "needs" : "suspected:",
                           join(trial.cause->needs, ", "));
    }
    return holds(trial) || trial.detail.empty() ? text : text + " (" + trial.detail + ")";
}

class CellChanges {
public:
    CellChanges(const Cell& before, const Cell& after, std::vector<Change>& changes)
        : before_(before), after_(after), changes_(changes) {}

    void compare() {
        compare_posture();
        if (before_.effort != after_.effort) {
            // Of two known efforts the higher is worse, and so is losing or ruling out a route.
            const bool worse = before_.effort ? !after_.effort || after_.effort > before_.effort
                                              : after_.effort > Effort::redeploy;
            add(fmt::format("effort: {} -> {}", effort_text(before_), effort_text(after_)), worse);
        }
        for (const Trial& trial : before_.trials) {
            compare_trial(trial);
        }
        for (const Trial& trial : after_.trials) {
            if (counterpart(before_, trial) == nullptr) {
                add(fmt::format("{}: not tried -> {}", name_of(trial), outcome_text(trial)), false);
            }
        }
    }

private:
    static std::string name_of(const Trial& trial) {
        return fmt::format("'{}' on {} ({})", trial.policy, trial.route, trial.runner);
    }

    void add(const std::string& text, bool worse) {
        changes_.push_back({before_.engine, before_.layer, text, worse});
    }

    void compare_posture() {
        // How many threads an engine has varies by chance. How many of them lack a layer does not.
        const auto bare = [](const Cell& cell) {
            return cell.threads.total - cell.threads.covered;
        };
        if (before_.applied != after_.applied) {
            add(fmt::format("applied: {} -> {}", word_for(before_.applied),
                            word_for(after_.applied)),
                after_.applied > before_.applied);
        } else if (before_.applied == Applied::partial && bare(before_) != bare(after_)) {
            add(fmt::format("threads without it: {} -> {}", bare(before_), bare(after_)),
                bare(after_) > bare(before_));
        }
        if (before_.engine_only.empty() && !after_.engine_only.empty()) {
            add("it is now measured without its product", true);
        }
    }

    /// Whether the rig left the trial out because an earlier policy on its route holds now.
    [[nodiscard]] bool is_outdone(const Trial& trial) const {
        const std::string entry = fmt::format("{}: {} (", trial.route, trial.policy);
        return std::ranges::any_of(
                   after_.untried_policies,
                   [&](const std::string& each) { return each.starts_with(entry); }) &&
               std::ranges::any_of(after_.trials, [&](const Trial& each) {
                   return each.route == trial.route && each.runner == trial.runner && holds(each);
               });
    }

    void compare_trial(const Trial& old) {
        const Trial* now = counterpart(after_, old);
        const std::string lead = fmt::format("{}: {} -> ", name_of(old), word_for(old.outcome));
        if (now == nullptr) {
            add(lead + "not tried", merit(old) > 0 && !is_outdone(old));
        } else if (now->outcome != old.outcome) {
            add(lead + outcome_text(*now), merit(*now) < merit(old));
        } else if (old.cause && now->cause && old.cause->proven && now->cause->proven &&
                   old.cause->needs != now->cause->needs) {
            // The policy failed before, and fails now. A search may also end on another least set.
            add(fmt::format("{}: {} -> {}", name_of(old), outcome_text(old), outcome_text(*now)),
                false);
        }
    }

    const Cell& before_;
    const Cell& after_;
    std::vector<Change>& changes_;
};

/// Everything about a run that is not a cell, by name.
std::map<std::string, Strings> facts_of(const Results& results) {
    std::map<std::string, Strings> facts;
    for (const HostRecord& host : results.hosts) {
        for (const auto& [name, value] : {std::pair{"system", host.os},
                                          {"kernel", host.kernel},
                                          {"LSM", host.lsm},
                                          {"cgroups", host.cgroups},
                                          {"systemd", host.systemd},
                                          {"stackrig", host.stackrig},
                                          {"workload", host.workload}}) {
            add_once(facts[name], value);
        }
        constexpr std::size_t short_hash = 12;
        for (const EngineRecord& engine : host.engines) {
            add_once(facts["engine " + engine.name], engine.version);
            for (const auto& [path, hash] : engine.programs) {
                add_once(facts["file " + path], hash.substr(0, short_hash));
            }
        }
        for (const PolicyRecord& policy : host.policies) {
            add_once(facts[fmt::format("{} policy '{}'", policy.layer, policy.name)],
                     sha256(policy.text + policy.source).substr(0, short_hash));
        }
    }
    return facts;
}

} // namespace

std::vector<Change> changes_between(const Results& before, const Results& after) {
    std::vector<Change> changes;
    for (const Cell& old : before.cells) {
        const Cell* now = counterpart(after, old);
        if (!is_measured(old)) {
            continue;
        }
        if (now == nullptr || !is_measured(*now)) {
            const std::string why = now == nullptr ? "the run left it out" : now->reason;
            changes.push_back({old.engine, old.layer, "it is no longer measured: " + why, true});
        } else {
            CellChanges(old, *now, changes).compare();
        }
        // A host that is new is held against what the first of the old ones gave.
        for (const Cell& other : after.cells) {
            if (&other != now && other.engine == old.engine && other.layer == old.layer &&
                counterpart(before, other) == &old && is_measured(other)) {
                CellChanges(old, other, changes).compare();
            }
        }
    }
    for (const Cell& now : after.cells) {
        const Cell* old = counterpart(before, now);
        if (is_measured(now) && (old == nullptr || !is_measured(*old))) {
            changes.push_back({now.engine, now.layer, "it is newly measured: " + now.label, false});
        }
    }
    return changes;
}

Strings circumstances_between(const Results& before, const Results& after) {
    auto old = facts_of(before);
    auto now = facts_of(after);
    for (const auto& [name, values] : now) {
        old.try_emplace(name);
    }
    Strings lines;
    const auto shown = [](const Strings& values) {
        return values.empty() ? "none" : join(values, ", ");
    };
    for (const auto& [name, values] : old) {
        if (values != now[name]) {
            lines.push_back(fmt::format("{}: {} -> {}", name, shown(values), shown(now[name])));
        }
    }
    return lines;
}

void hold_against(Results& results, const Results& expected) {
    for (const Change& change : changes_between(expected, results)) {
        if (change.worse) {
            results.regressions.push_back({change.engine, change.layer, change.text});
        }
    }
}

} // namespace stackrig
