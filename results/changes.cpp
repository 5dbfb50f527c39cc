#include "results/changes.hpp"

#include "layers/pairing.hpp"
#include "results/hosts.hpp"
#include "results/verdict.hpp"

#include <algorithm>

namespace stackrig {
namespace {

using Kind = Change::Kind;

bool is_measured(const Cell& cell) {
    return !cell.was_skipped() &&
           (cell.applied != Applied::unknown || cell.label != Label::inconclusive);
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

/// One cell for each machine that measured this engine and layer.
std::vector<const Cell*> machines_at(const Results& results, const Cell& place) {
    std::vector<const Cell*> cells;
    for (const Cell& cell : results.cells) {
        const auto alike = [&](const Cell* each) { return same_machine(each->host, cell.host); };
        if (cell.engine == place.engine && cell.layer == place.layer && is_measured(cell) &&
            std::ranges::none_of(cells, alike)) {
            cells.push_back(&cell);
        }
    }
    return cells;
}

/// The cells of the machines that were asked for this engine and layer, and gave no answer.
std::vector<const Cell*> gaps_at(const Results& results, const Cell& place) {
    std::vector<const Cell*> gaps;
    auto known = machines_at(results, place);
    for (const Cell& cell : results.cells) {
        const auto alike = [&](const Cell* each) { return same_machine(each->host, cell.host); };
        if (cell.engine == place.engine && cell.layer == place.layer &&
            std::ranges::none_of(known, alike)) {
            gaps.push_back(&cell);
            known.push_back(&cell);
        }
    }
    return gaps;
}

/// A new machine that leaves the cell unmeasured, unless it takes the place of one that did too.
const Cell* new_gap(const Results& before, const Results& after, const Cell& place) {
    const auto gaps = gaps_at(after, place);
    const auto found = std::ranges::find_if(gaps, [&](const Cell* gap) {
        return !same_machine(counterpart(before, *gap)->host, gap->host);
    });
    return found != gaps.end() && gaps.size() > gaps_at(before, place).size() ? *found : nullptr;
}

/// What has become of an old cell. Workers come and go, so another machine may stand in for its
/// own, but only if there are no fewer of them than before.
const Cell* successor(const Results& before, const Results& after, const Cell& old) {
    const Cell* own = nullptr;
    const Cell* unmeasured = nullptr;
    for (const Cell& cell : after.cells) {
        if (cell.engine == old.engine && cell.layer == old.layer) {
            const bool better = own == nullptr || cell.host == old.host;
            own = better && same_machine(cell.host, old.host) ? &cell : own;
            unmeasured = is_measured(cell) ? unmeasured : &cell;
        }
    }
    if (own != nullptr) {
        return own;
    }
    const auto machines = machines_at(after, old);
    return !machines.empty() && machines.size() >= machines_at(before, old).size()
               ? machines.front()
               : unmeasured;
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
    if (holds(trial) || trial.outcome == Outcome::unverified) {
        return trial.outcome == Outcome::works || trial.outcome == Outcome::already ? 4 : 3;
    }
    if (trial.outcome == Outcome::inconclusive || trial.outcome == Outcome::skipped) {
        return 0;
    }
    return trial.outcome == Outcome::not_landed ? 2 : 1;
}

/// A limit that the host gives to everything differs from one machine to the next.
ThreadKinds without_hosts_limit(ThreadKinds kinds, const EngineRecord* engine) {
    for (ThreadKind& kind : kinds) {
        if (engine != nullptr && engine->inherited &&
            kind.posture.pids_max == engine->inherited->pids_max) {
            kind.posture.pids_max.reset();
        }
    }
    return kinds;
}

/// One launch may catch a helper as it starts. What a helper loses under a policy is confirmed in
/// the trial itself, which then `weakens`.
ThreadKinds without_helpers(ThreadKinds kinds) {
    std::erase_if(kinds, [](const ThreadKind& each) { return each.role == Role::helper; });
    return kinds;
}

class Changes {
public:
    Changes(const Results& before, const Results& after) : before_(before), after_(after) {}

    void compare(const Cell& old, const Cell& now) {
        old_ = &old;
        now_ = &now;
        compare_defaults();
        compare_coverage();
        if (old.effort != now.effort) {
            // Of two known efforts the higher is worse, and so is losing or ruling out a route.
            // A launch that misses the engine is the same finding as `not-exposed`, worded truly.
            const auto effort_of = [](const Cell& cell) {
                return is_beyond_launch(cell) ? Effort::not_exposed : cell.effort;
            };
            const auto was = effort_of(old);
            const auto is = effort_of(now);
            add(Kind::effort, was ? !is || is > was : is > Effort::redeploy);
        }
        for (const Trial& trial : old.trials) {
            compare_trial(trial);
        }
        for (const Trial& trial : now.trials) {
            if (counterpart(old, trial) == nullptr) {
                add(Kind::outcome, false, nullptr, &trial);
            }
        }
    }

    std::vector<Change> all;

private:
    Change& add(Kind kind, bool worse, const Trial* old = nullptr, const Trial* now = nullptr) {
        return all.emplace_back(Change{kind, worse, old_, now_, old, now});
    }

    /// Each difference of an engine's is told once: where it is first seen.
    void compare_postures(const ThreadKinds& old, const ThreadKinds& now,
                          const Trial* old_trial = nullptr, const Trial* now_trial = nullptr) {
        if (old.empty() || now.empty()) {
            return;
        }
        const auto [differences, unpaired] =
            compare_threads({without_hosts_limit(old, engine_of(before_, *old_))},
                            without_hosts_limit(now, engine_of(after_, *now_)));
        Differences& told = told_[{old_->engine, old_->host, now_->host}];
        for (const Difference& each : without(differences, told)) {
            Change& change = add(Kind::posture, each.is_loss(), old_trial, now_trial);
            change.difference = each;
            if (old_trial == nullptr) {
                move_to_layer(change, each.layer());
            }
        }
        add_all(told, differences);
        if (old_trial == nullptr && !unpaired.empty()) {
            add(Kind::unpaired_threads, false).threads = unpaired;
        }
    }

    void move_to_layer(Change& change, LayerId layer) const {
        for (const Cell& cell : before_.cells) {
            if (cell.engine == old_->engine && cell.host == old_->host && cell.layer == layer) {
                change.before = &cell;
            }
        }
    }

    void compare_defaults() {
        const EngineRecord* old = engine_of(before_, *old_);
        const EngineRecord* now = engine_of(after_, *now_);
        if (old != nullptr && now != nullptr && compared_.emplace(old, now).second) {
            compare_postures(old->postures, now->postures);
            if (old->stack) {
                compare_stacks(*old->stack, now->stack.value_or(StackRecord{}));
            }
        }
    }

    void compare_stacks(const StackRecord& old, const StackRecord& now) {
        for (const LayerId layer : all_layers) {
            const auto was_in = std::ranges::count(old.layers, layer, &StackedPolicy::layer);
            if (was_in != std::ranges::count(now.layers, layer, &StackedPolicy::layer)) {
                move_to_layer(add(Kind::stacked, was_in > 0), layer);
            }
        }
        if (!old.postures.empty() && !now.postures.empty()) {
            for (const Difference& each :
                 compare_threads({without_helpers(old.postures)}, without_helpers(now.postures))
                     .differences) {
                Change& change = add(Kind::stack_posture, each.is_loss());
                change.difference = each;
                move_to_layer(change, each.layer());
            }
        }
    }

    void compare_coverage() {
        // How many threads an engine has varies by chance. How many of them lack a layer does not.
        if (old_->applied != now_->applied) {
            add(Kind::applied, now_->applied > old_->applied);
        } else if (old_->applied == Applied::partial &&
                   old_->threads.bare() != now_->threads.bare()) {
            add(Kind::bare_threads, now_->threads.bare() > old_->threads.bare());
        }
        if (old_->engine_only.empty() && !now_->engine_only.empty()) {
            add(Kind::engine_only, true);
        }
    }

    /// Whether the rig left the trial out because an earlier policy on its route holds now.
    [[nodiscard]] bool is_outdone(const Trial& trial) const {
        // The rig eases a policy only while none works, and the cell's effort tells of the rest.
        if (has_finding(trial.findings, Finding::Kind::had_to_allow)) {
            return now_->effort <= Effort::redeploy && now_->effort &&
                   eased_answer(*now_) == nullptr;
        }
        return has(now_->spared_policies, SparedPolicy{trial.route, trial.policy}) &&
               std::ranges::any_of(now_->trials, [&](const Trial& each) {
                   return each.route == trial.route && each.runner == trial.runner && holds(each);
               });
    }

    void compare_trial(const Trial& old) {
        const Trial* now = counterpart(*now_, old);
        if (now == nullptr) {
            add(Kind::outcome, merit(old) > 0 && !is_outdone(old), &old);
            return;
        }
        if (now->outcome != old.outcome) {
            // The first release said `works` of settings, on no more evidence than `unverified`
            // has.
            const bool renamed = !old.proof && now->outcome == Outcome::unverified;
            add(Kind::outcome, merit(*now) < merit(old) && !renamed, &old, now);
        } else if (old.cause && now->cause && old.cause->proven && now->cause->proven &&
                   old.cause->needs != now->cause->needs) {
            // The policy failed before, and fails now. A search may also end on another least set.
            add(Kind::cause, false, &old, now);
        }
        if (merit(old) >= 3 && merit(*now) >= 3) {
            compare_postures(without_helpers(old.postures), without_helpers(now->postures), &old,
                             now);
        }
    }

    const Results& before_;
    const Results& after_;
    const Cell* old_ = nullptr;
    const Cell* now_ = nullptr;
    std::set<std::pair<const EngineRecord*, const EngineRecord*>> compared_;
    std::map<Strings, Differences> told_;
};

} // namespace

std::vector<Change> changes_between(const Results& before, const Results& after) {
    Changes changes(before, after);
    for (const Cell& old : before.cells) {
        const Cell* now = successor(before, after, old);
        if (!is_measured(old)) {
            continue;
        }
        if (now == nullptr || !is_measured(*now)) {
            changes.all.push_back({Kind::no_longer_measured, true, &old, now});
        } else {
            changes.compare(old, *now);
            if (const Cell* gap = new_gap(before, after, old);
                gap != nullptr && machines_at(before, old).front() == &old) {
                changes.all.push_back({Kind::no_longer_measured, true, &old, gap});
            }
        }
        // A host that is new is held against what the first of the old ones gave.
        for (const Cell& other : after.cells) {
            if (&other != now && other.engine == old.engine && other.layer == old.layer &&
                counterpart(before, other) == &old && is_measured(other)) {
                changes.compare(old, other);
            }
        }
    }
    std::ranges::stable_sort(changes.all, {}, &Change::before);
    for (const Cell& now : after.cells) {
        const Cell* old = counterpart(before, now);
        if (is_measured(now) && (old == nullptr || !is_measured(*old))) {
            changes.all.push_back({Kind::newly_measured, false, nullptr, &now});
        }
    }
    return std::move(changes.all);
}

Strings engines_with_unread_filters(const Results& results) {
    Strings engines;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            if (std::ranges::any_of(engine.postures, [](const ThreadKind& kind) {
                    return kind.role == Role::engine && kind.posture.seccomp.filters > 0 &&
                           !kind.posture.seccomp.refused;
                })) {
                add_once(engines, engine.name);
            }
        }
    }
    return engines;
}

Strings engines_without_postures(const Results& before, const Results& after) {
    const auto lacks_them = [](const Results& results, const Cell& cell) {
        const EngineRecord* engine = engine_of(results, cell);
        return is_measured(cell) && (engine == nullptr || engine->postures.empty());
    };
    Strings engines;
    for (const Cell& old : before.cells) {
        const Cell* now = counterpart(after, old);
        if (now != nullptr && (lacks_them(before, old) || lacks_them(after, *now))) {
            add_once(engines, old.engine);
        }
    }
    return engines;
}

} // namespace stackrig
