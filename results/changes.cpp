#include "results/changes.hpp"

#include "layers/pairing.hpp"
#include "results/grading.hpp"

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
    return first_that(cell.trials, [&](const Trial& each) {
        return each.route == trial.route && each.runner == trial.runner &&
               each.policy == trial.policy;
    });
}

/// What the host gives to everything differs from one machine to the next.
ThreadKinds without_hosts_limits(ThreadKinds kinds, const EngineRecord* engine,
                                 bool is_later = false) {
    for (ThreadKind& kind : kinds) {
        if (engine != nullptr && engine->inherited) {
            // The later side keeps its values, to be held against those that were the engine's own.
            const Posture own = without_inherited(kind.posture, *engine->inherited);
            kind.posture.pids_max = own.pids_max;
            kind.posture = is_later ? kind.posture : own;
        }
    }
    return kinds;
}

/// An engine that kept its launcher's groups may keep those of the next launcher.
ThreadKinds with_later_groups(ThreadKinds kinds, const EngineRecord* old, const EngineRecord* now) {
    for (ThreadKind& kind : kinds) {
        auto& groups = kind.posture.ids.groups;
        if (old != nullptr && now != nullptr && old->inherited && now->inherited &&
            !groups.empty() && groups == old->inherited->ids.groups) {
            groups = now->inherited->ids.groups;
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

/// An engine that could not be launched has a record too, whose answers are all unknown.
std::vector<HostedEngine> probed_in(const Results& results) {
    std::vector<HostedEngine> all;
    for (const HostRecord& host : results.hosts) {
        for (const EngineRecord& engine : host.engines) {
            if (!engine.exposure.empty() && !engine.postures.empty()) {
                all.push_back({&host, &engine});
            }
        }
    }
    return all;
}

/// The same machine's record and those of new machines, or every other's if it has none.
std::vector<HostedEngine> successors_of(const HostedEngine& old, const Results& before,
                                        std::vector<HostedEngine> all) {
    std::erase_if(all,
                  [&](const HostedEngine& each) { return each.engine->name != old.engine->name; });
    for (const bool exactly : {true, false}) {
        const auto own = std::ranges::find_if(all, [&](const HostedEngine& each) {
            return exactly ? each.host->name == old.host->name
                           : same_machine(each.host->name, old.host->name);
        });
        if (own != all.end()) {
            std::vector<HostedEngine> successors{*own};
            std::ranges::copy_if(
                all, std::back_inserter(successors), [&](const HostedEngine& each) {
                    return std::ranges::none_of(before.hosts, [&](const HostRecord& host) {
                        return same_machine(host.name, each.host->name);
                    });
                });
            return successors;
        }
    }
    return all;
}

/// Whether it starts over its old state with no stack. Nothing if that was not tried.
std::optional<bool> restarts(const EngineRecord& engine) {
    if (!engine.probed) {
        return std::nullopt;
    }
    const Verdict bare = judge(engine.evidence, {{}, engine.probed->launcher}, {}).verdicts.front();
    return !has_finding(bare.findings, Finding::Kind::first_launches_only);
}

/// From nobody's ID, or one that is handed out for a while, to one that may own the host's files.
bool takes_an_account(const Difference& difference) {
    const auto is_an_account = [](const std::string& ids) {
        constexpr std::uint32_t highest = 60000;
        return parse_number<std::uint32_t>(ids.substr(0, ids.find('/'))) <= highest;
    };
    return difference.aspect == Difference::Aspect::uid &&
           difference.direction == Difference::Direction::changed &&
           !is_an_account(difference.values.at(0)) && is_an_account(difference.values.at(1));
}

Grade worse_if(bool worse) {
    return worse ? Grade::failed : Grade::passed;
}

class Comparer {
public:
    Comparer(const Results& before, const Results& after) : before_(before), after_(after) {}

    void compare(const Cell& old, const Cell& now) {
        place_ = {.engine = old.engine,
                  .host = now.host,
                  .layer = old.layer,
                  .before = &old,
                  .after = &now};
        old_engine_ = engine_of(before_, old);
        now_engine_ = engine_of(after_, now);
        has_compared = true;
        compare_defaults();
        compare_coverage(old, now);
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
            compare_trial(trial, now);
        }
        for (const Trial& trial : now.trials) {
            if (counterpart(old, trial) == nullptr) {
                add(Kind::outcome, false, nullptr, &trial);
            }
        }
    }

    /// An engine may have been probed with no cell.
    void compare(const HostedEngine& old, const HostedEngine& now) {
        place_ = {.engine = old.engine->name, .host = now.host->name};
        old_engine_ = old.engine;
        now_engine_ = now.engine;
        has_compared = true;
        compare_defaults();
        append(all, exposure_changes(old, now));
    }

    Changes all;
    bool has_compared = false;

private:
    Change& add(Kind kind, bool worse, const Trial* old = nullptr, const Trial* now = nullptr) {
        Change& change = all.emplace_back(place_);
        change.kind = kind;
        change.grade = worse_if(worse);
        change.trial_before = old;
        change.trial_after = now;
        return change;
    }

    void add_difference(Kind kind, const Difference& difference, const Trial* old = nullptr,
                        const Trial* now = nullptr) {
        Change& change = add(kind, difference.is_loss(), old, now);
        change.difference = difference;
        if (difference.direction == Difference::Direction::unknown ||
            takes_an_account(difference)) {
            change.grade = Grade::incomplete;
        }
        if (old == nullptr) {
            change.layer = difference.layer();
        }
    }

    /// Each difference of an engine's is told once: where it is first seen.
    void compare_postures(const ThreadKinds& old, const ThreadKinds& now,
                          const Trial* old_trial = nullptr, const Trial* now_trial = nullptr) {
        if (old.empty() || now.empty()) {
            return;
        }
        const auto [differences, unpaired] = compare_threads(
            {with_later_groups(without_hosts_limits(old, old_engine_), old_engine_, now_engine_)},
            without_hosts_limits(now, now_engine_, true));
        Differences& told = told_[{old_engine_, now_engine_}];
        for (const Difference& each : without(differences, told)) {
            add_difference(Kind::posture, each, old_trial, now_trial);
        }
        add_all(told, differences);
        if (old_trial == nullptr && !unpaired.empty()) {
            add(Kind::unpaired_threads, false).values = unpaired;
        }
    }

    void compare_defaults() {
        if (old_engine_ == nullptr || told_.contains({old_engine_, now_engine_})) {
            return;
        }
        told_[{old_engine_, now_engine_}];
        const EngineRecord lost;
        const EngineRecord& now = now_engine_ == nullptr ? lost : *now_engine_;
        compare_postures(old_engine_->postures, now.postures);
        if (restarts(*old_engine_) == true && restarts(now) == false) {
            add(Kind::no_longer_restarts, true).layer.reset();
        }
        for (const auto& part : {unread_changes, mount_changes}) {
            for (Change change : part(*old_engine_, now)) {
                change.engine = place_.engine;
                change.host = place_.host;
                all.push_back(change);
            }
        }
        if (old_engine_->stack) {
            compare_stacks(*old_engine_->stack, now.stack.value_or(StackRecord{}));
        }
    }

    void compare_stacks(const StackRecord& old, const StackRecord& now) {
        for (const LayerId layer : all_layers) {
            const auto was_in = std::ranges::count(old.layers, layer, &StackedPolicy::layer);
            if (was_in != std::ranges::count(now.layers, layer, &StackedPolicy::layer)) {
                add(Kind::stacked, was_in > 0).layer = layer;
            }
        }
        if (!old.postures.empty() && !now.postures.empty()) {
            for (const Difference& each :
                 compare_threads(
                     {without_hosts_limits(without_helpers(old.postures), old_engine_)},
                     without_hosts_limits(without_helpers(now.postures), now_engine_, true))
                     .differences) {
                add_difference(Kind::stack_posture, each);
            }
        }
    }

    void compare_coverage(const Cell& old, const Cell& now) {
        // How many threads an engine has varies by chance. How many of them lack a layer does not.
        if (old.applied != now.applied) {
            add(Kind::applied, now.applied > old.applied);
        } else if (old.applied == Applied::partial && old.threads.bare() != now.threads.bare()) {
            add(Kind::bare_threads, now.threads.bare() > old.threads.bare());
        }
        if (old.engine_only.empty() && !now.engine_only.empty()) {
            add(Kind::engine_only, true);
        }
    }

    /// Whether the rig left the trial out because an earlier policy on its route holds now.
    static bool is_outdone(const Trial& trial, const Cell& now) {
        // The rig eases a policy only while none works, and the cell's effort tells of the rest.
        if (has_finding(trial.findings, Finding::Kind::had_to_allow)) {
            return now.effort <= Effort::redeploy && now.effort && eased_answer(now) == nullptr;
        }
        return has(now.spared_policies, SparedPolicy{trial.route, trial.policy}) &&
               std::ranges::any_of(now.trials, [&](const Trial& each) {
                   return each.route == trial.route && each.runner == trial.runner && holds(each);
               });
    }

    void compare_trial(const Trial& old, const Cell& cell) {
        const Trial* now = counterpart(cell, old);
        if (now == nullptr) {
            add(Kind::outcome, merit(old) > 0 && !is_outdone(old, cell), &old);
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
    Change place_;
    const EngineRecord* old_engine_ = nullptr;
    const EngineRecord* now_engine_ = nullptr;
    std::map<std::pair<const EngineRecord*, const EngineRecord*>, Differences> told_;
};

Change of_cell(Kind kind, const Cell* old, const Cell* now) {
    const Cell& cell = now == nullptr ? *old : *now;
    return {.kind = kind,
            .grade = worse_if(kind == Kind::no_longer_measured),
            .engine = cell.engine,
            .host = cell.host,
            .layer = cell.layer,
            .before = old,
            .after = now};
}

} // namespace

Changes changes_between(const Results& before, const Results& after) {
    Comparer changes(before, after);
    for (const Cell& old : before.cells) {
        const Cell* now = successor(before, after, old);
        if (!is_measured(old)) {
            continue;
        }
        if (now == nullptr || !is_measured(*now)) {
            changes.all.push_back(of_cell(Kind::no_longer_measured, &old, now));
        } else {
            changes.compare(old, *now);
            if (const Cell* gap = new_gap(before, after, old);
                gap != nullptr && machines_at(before, old).front() == &old) {
                changes.all.push_back(of_cell(Kind::no_longer_measured, &old, gap));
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
    for (const Cell& now : after.cells) {
        const Cell* old = counterpart(before, now);
        if (is_measured(now) && (old == nullptr || !is_measured(*old))) {
            changes.all.push_back(of_cell(Kind::newly_measured, nullptr, &now));
        }
    }
    for (const HostedEngine& old : probed_in(before)) {
        const std::vector<HostedEngine> successors = successors_of(old, before, probed_in(after));
        if (successors.empty()) {
            changes.all.push_back({.kind = Kind::no_longer_probed,
                                   .engine = old.engine->name,
                                   .host = old.host->name});
        }
        for (const HostedEngine& now : successors) {
            changes.compare(old, now);
        }
    }
    append(changes.all, fallback_changes(before, after));
    changes.has_compared |=
        std::ranges::find_first_of(before.fallbacks, after.fallbacks, {}, &Fallback::engine,
                                   &Fallback::engine) != before.fallbacks.end();
    std::ranges::stable_sort(changes.all, {}, [](const Change& each) {
        return std::tuple(each.engine, !each.layer, each.layer ? each.layer->id : LayerId{},
                          each.host);
    });
    if (!changes.has_compared) {
        changes.all.push_back({Kind::nothing_compared, Grade::incomplete});
    }
    return std::move(changes.all);
}

Changes changes_between(const Cell& before, const Cell& after) {
    const Results none;
    Comparer changes(none, none);
    changes.compare(before, after);
    return std::move(changes.all);
}

Grade grade_of(const Changes& changes) {
    return changes.empty() ? Grade::passed : std::ranges::max(changes, {}, &Change::grade).grade;
}

Changes unread_changes(const EngineRecord& before, const EngineRecord& after) {
    if (!before.postures.empty() && after.postures.empty()) {
        return {{Kind::uncompared, Grade::incomplete}};
    }
    // A process can lose no filter, so filters that were only counted vouch for the same one.
    const bool is_same_process =
        before.running && after.running && before.running->instance == after.running->instance;
    const auto unread_of = [](const EngineRecord& engine) {
        return unread_in(engine.postures, engine.inherited.value_or(Posture{}));
    };
    const Differences earlier = unread_of(before);
    Differences unread = without(unread_of(after), earlier);
    const auto is_filters = [](const Difference& each) {
        return each.aspect == Difference::Aspect::filters;
    };
    // `inspect` counts them unless it is asked to read them, and an earlier count hides a loss too.
    const Differences counted = before.running ? earlier : in_both(earlier, unread_of(after));
    std::ranges::copy_if(counted, std::back_inserter(unread), is_filters);
    Changes changes;
    for (const Difference& each : before.postures.empty() ? Differences{} : unread) {
        if (!is_same_process || !is_filters(each)) {
            changes.push_back({.kind = Kind::posture,
                               .grade = Grade::incomplete,
                               .layer = each.layer(),
                               .difference = each});
        }
    }
    return changes;
}

Strings engines_compared_in_part(const Results& before, const Results& after) {
    Strings engines;
    const bool has_probes = !probed_in(after).empty();
    for (const Cell& cell : before.cells) {
        const EngineRecord* engine = engine_of(before, cell);
        if (is_measured(cell) && (engine == nullptr || engine->postures.empty() ||
                                  (has_probes && engine->exposure.empty()) ||
                                  (!engine->postures[0].posture.around && !after.hosts.empty() &&
                                   !after.hosts[0].has_stored_outcomes()))) {
            add_once(engines, cell.engine);
        }
    }
    return engines;
}

} // namespace stackrig
