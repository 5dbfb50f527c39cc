#include "judge/claims.hpp"

#include <cerrno>

// Whether the engine has lost a protection: by what its threads carry, and by what the probe
// reaches.
namespace stackrig {
namespace {

/// Makes of a baseline's posture what the engine should still have under this stack.
Allowance allowance_for(const Case& c) {
    const bool moves_cgroup = std::ranges::any_of(c.placed, &Placed::moves_cgroup);
    std::vector<IdRange> launch_map;
    for (const Placed* each : c.placed) {
        launch_map = each->launch_map.empty() ? launch_map : each->launch_map;
    }
    return [=, &inherited = *c.inherited()](Posture& before, const Posture& after) {
        // The stack's namespace is the launcher's too, and is no stand-in for the engine's own.
        if (before.own && before.user_ns.depth > inherited.user_ns.depth &&
            after.user_ns.depth == before.user_ns.depth && after.user_ns.map == launch_map &&
            !launch_map.empty()) {
            add_once(before.own->namespaces, std::string("inner user"));
        }
        // A new user namespace starts with full sets, even where its maker's were not.
        if (after.user_ns.depth > before.user_ns.depth) {
            const CapabilitySet never_had = ~inherited.capabilities.bounding;
            before.capabilities.bounding |= never_had & after.capabilities.bounding;
            before.capabilities.permitted |= never_had & after.capabilities.held();
        }
        // The direct runner's cgroup may lie outside the one that limits the rig itself.
        if (moves_cgroup) {
            before = without_inherited(before, inherited, true);
        }
    };
}

/// How many filters the workload has before it adds any.
int filters_given_in(const ThreadKinds& threads) {
    const ThreadKind* shell = first_with(threads, Role::workload, &ThreadKind::role);
    shell = shell == nullptr ? first_with(threads, Role::engine, &ThreadKind::role) : shell;
    return shell == nullptr ? 0 : shell->posture.seccomp.filters;
}

/// The filters of a process that has ended are only counted, so one more around it must not pass
/// for one that it had added itself.
ThreadKinds ended_as_under(const Snapshot& bare, const Snapshot& now) {
    const int given = filters_given_in(bare.threads);
    ThreadKinds ended = bare.ended;
    for (ThreadKind& each : ended) {
        if (each.role == Role::workload && each.posture.seccomp.filters > given) {
            each.posture.seccomp.filters += std::max(filters_given_in(now.threads) - given, 0);
        }
    }
    return ended;
}

/// Where something is taken away, a program that tests for it fails in the place of the one that it
/// would have become. It does none of that one's work.
ThreadKinds without_failed_tests(const ThreadKinds& threads, const std::vector<ThreadKinds>& before,
                                 const Start& start, const Case& c) {
    return filtered(threads, [&](const ThreadKind& each) {
        return !c.takes_away() || !start.passed() || !start.events ||
               std::ranges::count(before.at(0), each.program, &ThreadKind::program) > 0 ||
               std::ranges::count(start.events->deaths, each.program, &Death::program) == 0 ||
               std::ranges::count(threads, each.role, &ThreadKind::role) == 1;
    });
}

/// Another ID is no loss, unless it is one that the process was kept apart from: its launcher's, or
/// that of another of the engine's processes.
Differences others_ids_taken(const ThreadKinds& before, const ThreadKinds& after, const Case& c) {
    using enum Difference::Aspect;
    Differences losses;
    for (const auto& kind : {std::pair{uid, &Posture::Ids::uids}, {gid, &Posture::Ids::gids}}) {
        const auto has_id = [&](std::uint32_t id) {
            return
                [&, id](const ThreadKind& each) { return has(each.posture.ids.*kind.second, id); };
        };
        for (const ThreadKind& now : after) {
            const ThreadKinds old = filtered(before, [&](const ThreadKind& each) {
                return each.role == now.role && each.program == now.program &&
                       each.worker == now.worker && !(each.posture.ids.*kind.second).empty();
            });
            // Root could take any ID, and to become root is a loss by itself.
            if (old.empty() || std::ranges::any_of(old, has_id(0))) {
                continue;
            }
            for (const std::uint32_t id : now.posture.ids.*kind.second) {
                if (id != 0 && std::ranges::none_of(old, has_id(id)) &&
                    (has(c.inherited()->ids.*kind.second, id) ||
                     std::ranges::any_of(before, has_id(id)))) {
                    add_all(losses, {{kind.first,
                                      Difference::Direction::lost,
                                      {std::to_string((old[0].posture.ids.*kind.second)[0]),
                                       std::to_string(id)},
                                      {now.program}}});
                }
            }
        }
    }
    return losses;
}

ThreadComparison compare_start(const Start& start, const Case& c) {
    // An engine may confine itself only once it has state, so a restart is held to a restart.
    const bool is_later =
        start.event != LifeEvent::start && c.reference.back()->event != LifeEvent::start;
    std::vector<ThreadKinds> before;
    std::vector<ThreadKinds> ended;
    for (const Start* bare : c.reference) {
        if ((bare->event != LifeEvent::start) == is_later) {
            before.push_back(bare->snapshot->threads);
            ended.push_back(ended_as_under(*bare->snapshot, *start.snapshot));
        }
    }
    const ThreadKinds after = without_failed_tests(start.snapshot->threads, before, start, c);
    ThreadComparison comparison = compare_threads(before, after, allowance_for(c));
    add_all(comparison.differences, others_ids_taken(before.at(0), after, c));
    add_all(comparison.differences, others_ids_taken(ended.at(0), start.snapshot->ended, c));
    const auto lost_by = [&](const ThreadKinds& now) {
        return losses_in(
            compare_threads(ended, without_failed_tests(now, ended, start, c), allowance_for(c))
                .differences);
    };
    ThreadKinds all_ended = start.snapshot->ended;
    append(all_ended, start.snapshot->killed);
    add_all(comparison.differences, in_both(lost_by(start.snapshot->ended), lost_by(all_ended)));
    add_all(comparison.differences, skipped_steps(start, c).lost);
    add_all(comparison.differences, unread_in(after, *c.inherited(), c.evidence.host_lacks));
    for (const ThreadKinds& launch : before) {
        add_all(comparison.differences, unread_in(launch, *c.inherited(), c.evidence.host_lacks));
    }
    for (const ReadBack& read : *start.read_back) {
        if (!read.absent_sources.empty()) {
            add_all(comparison.differences, {{Difference::Aspect::host_paths,
                                              Difference::Direction::lost, read.absent_sources}});
        }
        if (!read.freed_arguments.empty() && !after.empty()) {
            add_all(comparison.differences, {{Difference::Aspect::arguments,
                                              Difference::Direction::lost,
                                              read.freed_arguments,
                                              {after.front().program}}});
        }
    }
    return comparison;
}

Differences unaccepted(Differences losses, const Case& c) {
    for (Difference& each : losses) {
        // A call's name stands for it on every architecture.
        const bool is_of_calls = each.layer() == LayerId::seccomp;
        std::erase_if(each.values, [&](const std::string& name) {
            return each.is_a_set() &&
                   (c.accepts(name) || (is_of_calls && c.accepts(name.substr(name.find(':') + 1))));
        });
    }
    std::erase_if(losses, [&](const Difference& each) {
        return (each.is_a_set() && each.values.empty()) || c.accepts(word_for(each.aspect));
    });
    return losses;
}

/// A loss counts once every launch has shown it, and that is at least two.
LossClaim settle_losses(std::vector<Differences> launches, const Case& c, const Missing& again) {
    for (Differences& each : launches) {
        each = unaccepted(each, c);
    }
    const auto some = std::ranges::find(launches, false, &Differences::empty);
    if (some == launches.end()) {
        return {Proven{}};
    }
    Differences always = *some;
    for (const Differences& each : launches) {
        always = in_both(always, each);
    }
    if (always.empty()) {
        // A waiver covers a loss that comes and goes, too.
        return c.standard.allow_weaker
                   ? LossClaim{Refuted{Outcome::weakens, {Why::weakened}}, *some}
                   : LossClaim{Missing{{Why::weakened_now_and_then, {}, *some}}};
    }
    if (launches.size() < 2 && c.standard.confirm != Standard::Confirm::nothing) {
        return {again};
    }
    return {Refuted{Outcome::weakens, {Why::weakened}}, always};
}

/// Whether the answer is that of a protection, which would be lost if it opened.
bool is_held(const std::string& probe, const Observation& seen) {
    return has_opened(probe, seen, {Answer::open});
}

/// Whether any stand-in of the program has the protection.
bool program_holds(const ProbeRun& run, const std::string& program, const std::string& probe) {
    return run.programs.contains(program) &&
           std::ranges::any_of(run.programs.at(program), [&](const Observations& each) {
               return is_held(probe, observation_of(each, probe));
           });
}

/// The protections that are open in `after`, and were not in `before`.
Differences opened_between(const ProbeRun& before, const ProbeRun& after) {
    using enum Difference::Aspect;
    Differences losses;
    Strings told;
    const auto lose = [&](Difference::Aspect aspect, const std::string& probe, Strings programs) {
        // In a container the two sides are one.
        if (!has(told, probe)) {
            add_all(losses, {{aspect,
                              Difference::Direction::lost,
                              {told.emplace_back(probe)},
                              std::move(programs)}});
        }
    };
    for (const auto& [side, answers] : after.sides) {
        for (const probe::Description& each : probe::catalog) {
            if (has_opened(each.name, before.of(side, each.name), after.of(side, each.name))) {
                lose(side == Side::sandbox ? sandbox_probes : engine_probes, each.name, {});
            }
        }
    }
    for (const auto& [program, answers] : after.programs) {
        for (const auto& [name, now] : most_open(answers)) {
            if (now.answer == Answer::open && program_holds(before, program, name) &&
                !program_holds(after, program, name)) {
                lose(engine_probes, name, {program});
            }
        }
    }
    return losses;
}

bool has_answers(const ProbeRun& run, Side side) {
    return run.sides.contains(side) &&
           std::ranges::any_of(run.sides.at(side), [](const auto& each) {
               return each.second.answer != Answer::unknown && is_protection(each.first);
           });
}

/// If the policy refused the probe's set-up call, the probe counts as closed.
bool was_refused_on_the_way(const Observation& seen) {
    return seen.cause == probe::Cause::plumbing
               ? has(std::array{EPERM, EACCES, EINVAL, ENOSPC, ENOSYS, EROFS}, seen.error)
               : seen.was_cut_short();
}

/// Why the two runs could hide a loss, if they could.
std::optional<Reason> blind_spot(const ProbeRun& before, const ProbeRun& after,
                                 bool engine_is_workload, bool replaces_label) {
    if (!has_answers(before, Side::engine)) {
        return Reason{Why::engine_not_probed, before.gaps};
    }
    if (!engine_is_workload && !has_answers(before, Side::sandbox)) {
        return Reason{Why::sandbox_not_probed, before.gaps};
    }
    Strings silent;
    bool lacks_tasks = false;
    for (const probe::Description& each : probe::catalog) {
        const std::string name = each.name;
        const auto is_silent = [&](Side side) {
            const Observation was = before.of(side, name);
            const Observation now = after.of(side, name);
            if (now.answer == Answer::open) {
                return was.answer == Answer::unknown;
            }
            const bool may_have_held = is_held(name, was) || !before.sides.at(side).contains(name);
            // An LSM refuses with EACCES, and no posture shows what a new label allows.
            const bool was_labels = replaces_label && side == Side::engine && was.error == EACCES;
            return may_have_held && now.answer == Answer::unknown &&
                   (was_labels || !was_refused_on_the_way(now) || !has_answers(after, side));
        };
        const auto is_silent_program = [&](const auto& program) {
            return program_holds(before, program.first, name) &&
                   std::ranges::all_of(program.second, [&](const Observations& answers) {
                       const Observation seen = observation_of(answers, name);
                       return seen.answer == Answer::unknown && !was_refused_on_the_way(seen);
                   });
        };
        const bool engine_speaks_for_both =
            engine_is_workload &&
            (is_held(name, before.of(Side::engine, name)) || !has_answers(before, Side::sandbox));
        if (is_protection(name) &&
            (is_silent(Side::engine) || (!engine_speaks_for_both && is_silent(Side::sandbox)) ||
             std::ranges::any_of(after.programs, is_silent_program))) {
            silent.push_back(name);
            lacks_tasks = lacks_tasks || after.of(Side::engine, name).error == EAGAIN;
        }
    }
    if (silent.empty()) {
        return std::nullopt;
    }
    return Reason{lacks_tasks && after.gaps.empty() ? Why::probe_needs_tasks
                                                    : Why::probes_unanswered,
                  {first_few(silent), after.gaps.empty() ? "" : after.gaps.front()}};
}

/// Whether a restart has other mounts than the first start had, so that it may reach other things.
bool remounts(const Launch* launch) {
    const auto* restart = first_with(launch->starts, LifeEvent::relaunch, &Start::event);
    return restart != nullptr && restart->snapshot && launch->starts[0].snapshot &&
           restart->snapshot->mount_tables != launch->starts[0].snapshot->mount_tables;
}

/// The probe's launches for one subject.
struct Probes {
    explicit Probes(const Case& c)
        : restarts(std::ranges::any_of(c.bare, remounts) ||
                   std::ranges::any_of(c.stacked, remounts)) {
        const auto fits = [&](const Launch* each) { return each->restarts == restarts; };
        if (!c.subject.stack.empty()) {
            stacked = filtered(c.launches(Purpose::probe, c.subject.stack), fits);
        }
        for (const Launch* each : filtered(c.launches(Purpose::probe, {}), fits)) {
            if (stacked.empty() || each < stacked.front()) {
                before = each;
            } else if (later == nullptr) {
                later = each;
            }
        }
    }

    [[nodiscard]] bool are_whole() const {
        return before != nullptr && before->probe && (later == nullptr || later->probe) &&
               std::ranges::none_of(stacked, [](const Launch* each) { return !each->probe; });
    }

    /// What is open in one launch under the stack, and in none without it. The host may have
    /// changed between the launches, as when it has loaded a module.
    [[nodiscard]] Differences opened_in(const Launch& launch) const {
        const Differences opened = opened_between(*before->probe, *launch.probe);
        return later == nullptr ? opened
                                : without(opened, opened_between(*before->probe, *later->probe));
    }

    [[nodiscard]] Launch another(const StackId& stack) const {
        return {.purpose = Purpose::probe, .stack = stack, .restarts = restarts};
    }

    bool restarts;
    /// The last with no stack before the first under it, and the first after that.
    const Launch* before = nullptr;
    const Launch* later = nullptr;
    Launches stacked;
};

} // namespace

std::vector<ThreadComparison> compare_launches(const Case& c) {
    std::vector<ThreadComparison> launches;
    for (const std::vector<const Start*>& starts : c.read_launches()) {
        ThreadComparison& all = launches.emplace_back();
        for (const Start* start : starts) {
            if (!start->snapshot || !start->read_back || start->snapshot->missed_processes) {
                add_all(all.differences,
                        {{Difference::Aspect::namespaces, Difference::Direction::unknown}});
            }
            if (start->snapshot && start->read_back) {
                const ThreadComparison own = compare_start(*start, c);
                add_all(all.differences, own.differences);
                for (const std::string& name : own.unpaired) {
                    add_once(all.unpaired, name);
                }
            }
        }
    }
    return launches;
}

LossClaim judge_posture(const Case& c, const std::vector<ThreadComparison>& comparisons) {
    if (comparisons.empty()) {
        return {not_collected(Claim::posture)};
    }
    std::vector<Differences> losses;
    Differences unread;
    for (const ThreadComparison& each : comparisons) {
        losses.push_back(losses_in(each.differences));
        add_all(unread, filtered(each.differences, [](const Difference& difference) {
                    return difference.direction == Difference::Direction::unknown;
                }));
    }
    const bool restarts = std::ranges::any_of(c.stacked, &Launch::restarts);
    const LossClaim claim =
        settle_losses(losses, c,
                      c.wants(Claim::posture, Wanted::Stage::under_stack,
                              {.stack = c.subject.stack, .restarts = restarts}));
    return is_proven(claim.status) && !unread.empty()
               ? LossClaim{Missing{{Why::posture_unread, {}, unread}}}
               : claim;
}

Status probes_made(const Case& c, Claim claim) {
    const Probes probes(c);
    const auto has_paths = [&](const Placed* each) {
        return std::ranges::all_of(each->paths, [&](const std::string& path) {
            return has(probes.before->probe->paths, path);
        });
    };
    if (probes.stacked.empty() &&
        (probes.before == nullptr ||
         (probes.before->probe && !std::ranges::all_of(c.placed, has_paths)))) {
        return c.wants(claim, Wanted::Stage::before_stack, probes.another({}));
    }
    if (!probes.are_whole()) {
        return not_collected(claim);
    }
    if (probes.stacked.empty() && !c.subject.stack.empty()) {
        return c.wants(claim, Wanted::Stage::under_stack, probes.another(c.subject.stack));
    }
    return Proven{};
}

Missing another_probe(const Case& c, Claim claim) {
    return c.wants(claim, Wanted::Stage::under_stack, Probes(c).another(c.subject.stack));
}

ProbeRuns probe_runs(const Case& c) {
    const Probes probes(c);
    return {&*probes.before->probe,
            mapped(probes.stacked, [](const Launch* each) { return &*each->probe; })};
}

LossClaim judge_exposure(const Case& c, bool replaces_label) {
    const Status made = probes_made(c, Claim::exposure);
    if (!is_proven(made) || c.subject.stack.empty()) {
        return {made};
    }
    const Probes probes(c);
    std::vector<Differences> opened =
        mapped(probes.stacked, [&](const Launch* each) { return probes.opened_in(*each); });
    LossClaim claim = settle_losses(opened, c, another_probe(c, Claim::exposure));
    if (!claim.losses.empty() && probes.later == nullptr &&
        c.standard.confirm != Standard::Confirm::nothing) {
        return {c.wants(Claim::exposure, Wanted::Stage::after_stack, probes.another({}))};
    }
    if (!is_proven(claim.status)) {
        return claim;
    }
    const Snapshot& seen = *c.reference.front()->snapshot;
    const bool engine_is_workload =
        !seen.in_guest && std::ranges::count(seen.threads, Role::workload, &ThreadKind::role) == 0;
    for (const Launch* each : probes.stacked) {
        if (const auto blind = blind_spot(*probes.before->probe, *each->probe, engine_is_workload,
                                          replaces_label)) {
            return {Missing{*blind}};
        }
    }
    return {Proven{}};
}

ProbePair probed_answers(const Evidence& evidence, const Subject& subject) {
    const Standard standard;
    const Probes probes(Case(evidence, subject, standard));
    if (!probes.are_whole()) {
        return {};
    }
    ProbePair pair{*probes.before->probe, {}};
    if (probes.stacked.empty()) {
        return pair;
    }
    pair.after = *probes.stacked.front()->probe;
    Differences confirmed = probes.opened_in(*probes.stacked.front());
    for (const Launch* each : probes.stacked) {
        confirmed = in_both(confirmed, probes.opened_in(*each));
    }
    for (const Difference& doubtful :
         without(opened_between(pair.before, *pair.after), confirmed)) {
        for (auto& [side, answers] : pair.after->sides) {
            std::erase_if(answers, [&, from = side](const auto& each) {
                return has(doubtful.values, each.first) &&
                       has_opened(each.first, pair.before.of(from, each.first), each.second);
            });
        }
    }
    return pair;
}

} // namespace stackrig
