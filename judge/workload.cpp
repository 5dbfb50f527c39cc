#include "judge/claims.hpp"

// The baseline, and whether the workload still runs under the stack.
namespace stackrig {
namespace {

using Stage = Wanted::Stage;

struct Failure {
    End end;
    Reason why;
    const Start* start;
};

/// The first failure among a launch's first starts, or else among its later ones.
std::optional<Failure> failure_in(const Launch& launch, bool later, const Case& c) {
    for (const Start& start : launch.starts) {
        if ((start.event != LifeEvent::start) == later && !start.passed()) {
            // Of several sandboxes, the last says which one it was.
            const Start& last = launch.starts.back();
            const Start& told = last.passed() ? start : last;
            return Failure{told.end,
                           {Why::launch_failed,
                            {told.said},
                            {},
                            launch.stack.empty() ? Impairments{} : suspects_in(told, c)},
                           &start};
        }
    }
    // Some engines outlive their sandboxes, and the first launch shows whether this one does.
    const bool must_stop = !c.reference.empty() && c.reference.front()->stopped;
    if (must_stop && !launch.starts.empty() && !launch.starts.back().stopped &&
        launch.starts.back().passed() &&
        (launch.starts.back().event != LifeEvent::start) == later) {
        return Failure{End::timed_out, {Why::did_not_stop}, &launch.starts.back()};
    }
    return std::nullopt;
}

bool has_started(const Launch& launch, const Case& c) {
    return !launch.starts.empty() && !failure_in(launch, false, c);
}

/// Whether it has also passed over its old state, or has left none.
bool has_restarted(const Launch& launch, const Case& c) {
    return launch.restarts && has_started(launch, c) && !failure_in(launch, true, c) &&
           (launch.starts.back().event == LifeEvent::relaunch || !launch.starts.back().left_state);
}

/// What the launches with no stack show of a restart.
struct BareRestarts {
    explicit BareRestarts(const Case& c) {
        for (const Launch* launch : c.bare) {
            passes = passes || has_restarted(*launch, c);
            // An event of a service's life that fails with no stack is left out of the next launch.
            if (const auto failure = failure_in(*launch, true, c);
                failure && (passes || failure->start->event == LifeEvent::relaunch)) {
                failures.push_back(failure->start->said);
            }
        }
    }

    /// One chance failure must not take the restart out of every trial.
    [[nodiscard]] bool never_passes() const { return !passes && failures.size() >= 2; }

    bool passes = false;
    Strings failures;
};

/// A profile in kill mode sends SIGKILL, and so does a limit on memory.
bool may_send_sigkill(const Start& start, const Case& c) {
    return std::ranges::count(c.placed, LayerId::settings, &Placed::layer) > 0 ||
           std::ranges::any_of(start.snapshot->threads, [](const ThreadKind& thread) {
               return thread.posture.apparmor.mode == Posture::AppArmor::Mode::kill;
           });
}

/// A death that the baseline lacked, and that the sandbox has not got over.
std::optional<Failure> new_death_in(const Start& start, const Case& c) {
    const auto in_baseline = [&](const auto& wanted) {
        return std::ranges::any_of(c.reference, [&](const Start* bare) {
            return bare->events && bare->snapshot && wanted(*bare);
        });
    };
    const bool is_short_of_one = !in_baseline(
        [&](const Start& bare) { return bare.snapshot->processes <= start.snapshot->processes; });
    for (const Death& death : c.takes_away() ? std::vector<Death>{} : start.events->deaths) {
        // An engine may fork only to get a namespace, and then kill that child.
        const bool killed = death.kind == Death::Kind::crashed ||
                            (death.kind == Death::Kind::killed && may_send_sigkill(start, c) &&
                             (death.ran_program || is_short_of_one));
        if ((killed ||
             (death.kind == Death::Kind::failed && (death.is_server || is_short_of_one))) &&
            !in_baseline([&](const Start& bare) {
                return std::ranges::count(bare.events->deaths, death) >=
                       std::ranges::count(start.events->deaths, death);
            })) {
            return Failure{End::failed,
                           {killed ? Why::process_died : Why::process_failed,
                            {death.program, death.status, start.said},
                            {},
                            suspects_in(start, c)},
                           &start};
        }
    }
    return std::nullopt;
}

std::optional<Failure> degradation_in(const Start& start, const Case& c) {
    const Impairments found = impairments_in(start, c);
    return found.empty()
               ? std::nullopt
               : std::optional(Failure{End::failed, {Why::degraded, {}, {}, found}, &start});
}

/// The launches under the stack that have put one claim to the test.
struct Tally {
    void add(const Launch* launch, const std::optional<Failure>& failure) {
        if (failure) {
            failures.emplace_back(launch, *failure);
        } else {
            ++passes;
        }
    }

    int passes = 0;
    std::vector<std::pair<const Launch*, Failure>> failures;
};

/// A confirmed failure may still be the doing of the rig's own files or shell.
std::optional<Missing> rigs_own_failure(const Failure& failure, Claim claim, const Case& c) {
    for (const Placed* each : c.placed) {
        if (!each->closed_folder.empty()) {
            return Missing{{Why::folder_closed, {each->closed_folder}}};
        }
    }
    const bool binds_shell = std::ranges::any_of(c.placed, [](const Placed* each) {
        return each->layer == LayerId::seccomp || each->layer == LayerId::pids_max;
    });
    // Without the shell nothing holds a sandbox back, so several cannot be made to run at once.
    const bool runs_alone = c.bare.front()->starts.size() == 1;
    if (claim != Claim::first_start || !binds_shell || !runs_alone || !c.evidence.is_one_shot ||
        !failure.start->reached_shell || c.reference.front()->snapshot->in_guest) {
        return std::nullopt;
    }
    const Launches asked = c.launches(Purpose::without_shell, c.subject.stack);
    if (asked.empty()) {
        return c.wants(claim, Stage::under_stack_again,
                       {.purpose = Purpose::without_shell, .stack = c.subject.stack});
    }
    return std::ranges::all_of(asked.front()->starts, &Start::passed)
               ? std::optional(Missing{{Why::own_shell_fails}})
               : std::nullopt;
}

Refuted refuted_by(const Failure& failure) {
    if (failure.why.kind == Why::degraded) {
        return {Outcome::degrades, failure.why};
    }
    if (failure.end == End::rejected) {
        return {Outcome::rejected, failure.why};
    }
    return {failure.end == End::timed_out ? Outcome::hangs : Outcome::breaks, failure.why};
}

Missing now_and_then(Reason why) {
    why.kind = why.kind == Why::degraded ? Why::degraded_now_and_then : Why::failed_now_and_then;
    return {why};
}

/// A break is a failure with the stack, then a pass without it, and then a failure with it again.
Status settle(Claim claim, const Tally& tally, bool restarts, const Case& c, WorkloadClaims& all) {
    if (tally.failures.empty()) {
        return tally.passes >= c.standard.repeat
                   ? Status(Proven{})
                   : c.wants(claim, Stage::under_stack,
                             {.stack = c.subject.stack, .restarts = restarts});
    }
    const auto& [failed, first] = tally.failures.front();
    if (first.end == End::unprepared) {
        return Missing{first.why};
    }
    if (tally.passes > 0) {
        return now_and_then(first.why);
    }
    if (first.end == End::rejected || c.standard.confirm != Standard::Confirm::losses_and_breaks) {
        return refuted_by(first);
    }
    const bool over_old_state = failed->restarts && first.start->event != LifeEvent::start;
    const auto bare = std::ranges::find_if(c.bare, [&, since = failed](const Launch* each) {
        return each > since && (each->restarts || !over_old_state);
    });
    if (bare == c.bare.end()) {
        return c.wants(claim, Stage::after_stack, {.restarts = over_old_state});
    }
    all.confirmation = *bare;
    const auto is_repeat = [&](const Launch* each) { return each > *bare && each->undisturbed; };
    if (std::ranges::none_of(c.stacked, is_repeat)) {
        return c.wants(claim, Stage::under_stack_again,
                       {.stack = c.subject.stack, .restarts = over_old_state, .undisturbed = true});
    }
    const auto again = std::ranges::find_if(
        tally.failures, [&](const auto& each) { return is_repeat(each.first); });
    if (again == tally.failures.end() || again->second.end >= End::rejected) {
        return Missing{{Why::not_repeated}};
    }
    if (const auto doubt = rigs_own_failure(again->second, claim, c)) {
        return *doubt;
    }
    // A launch that fails outright once has not shown that it hangs.
    Failure told = again->second.end == End::failed ? again->second : first;
    if (told.why.kind == Why::degraded) {
        std::erase_if(told.why.impairments,
                      [&, &earlier = first.why.impairments](const Impairment& each) {
                          return std::ranges::none_of(
                              earlier, [&](const auto& old) { return old.is_like(each); });
                      });
        if (told.why.impairments.empty()) {
            return now_and_then(first.why);
        }
    }
    return refuted_by(told);
}

Status judge_restart(const BareRestarts& bare, const Case& c, WorkloadClaims& all) {
    if (bare.never_passes()) {
        all.findings.push_back({Finding::Kind::first_launches_only, {}, {bare.failures.front()}});
        return Proven{};
    }
    if (!c.evidence.dependants.empty()) {
        return Missing{{Why::stop_not_tried, {join(c.evidence.dependants, ", ")}}};
    }
    if (!bare.passes) {
        return c.wants(Claim::restart, Stage::before_stack, {.restarts = true});
    }
    if (c.subject.stack.empty()) {
        return Proven{};
    }
    if (!is_proven(all.first_start)) {
        return not_collected(Claim::restart);
    }
    Tally tally;
    for (const Launch* launch : c.stacked) {
        if (const auto failure = failure_in(*launch, true, c);
            failure || has_restarted(*launch, c)) {
            tally.add(launch, failure);
        }
    }
    return settle(Claim::restart, tally, true, c, all);
}

/// For a claim that the events of the starts which passed must prove.
Status judge_events(Claim claim, decltype(&new_death_in) fault_in, const Case& c,
                    WorkloadClaims& all) {
    Tally tally;
    std::optional<Gap> gap;
    // With nothing to compare them with, all events would be new.
    if (!c.stacked.empty() && std::ranges::none_of(c.reference, [](const Start* each) {
            return static_cast<bool>(each->events);
        })) {
        return Missing{{Why::no_process_events}};
    }
    for (const Launch* launch : c.stacked) {
        std::optional<Failure> failure;
        for (const Start& start : launch->starts) {
            if (start.passed() && !(start.events && start.snapshot)) {
                gap = start.events ? start.snapshot.gap() : start.events.gap();
            } else if (const auto found = start.passed() ? fault_in(start, c) : std::nullopt;
                       found && !failure) {
                failure = found;
            } else if (found) {
                for (const Impairment& each : found->why.impairments) {
                    add_impairment(failure->why.impairments, each);
                }
            }
        }
        // What happens only over old state is not made doubtful by a launch that had none.
        if (failure || launch->restarts || std::ranges::none_of(c.stacked, &Launch::restarts) ||
            launch->undisturbed) {
            tally.add(launch, failure);
        }
    }
    if (gap && tally.failures.empty()) {
        return Missing{
            {gap == Gap::no_engine_process ? Why::no_engine_process : Why::no_process_events}};
    }
    return tally.failures.empty() ? Proven{} : settle(claim, tally, false, c, all);
}

} // namespace

Status judge_baseline(const Case& c) {
    if (!c.evidence.is_whole() || c.placed.size() != c.subject.stack.size()) {
        return Missing{{Why::evidence_cut}};
    }
    // A workload that fails now and then under any launcher makes all the trials worthless.
    std::set<std::string> have_passed;
    for (const Launch& launch : c.evidence.launches) {
        if (launch.purpose != Purpose::workload || !launch.stack.empty()) {
            continue;
        }
        if (const auto failure = failure_in(launch, false, c); !failure) {
            have_passed.insert(launch.launcher);
        } else if (have_passed.contains(launch.launcher)) {
            return Refuted{Outcome::inconclusive, {Why::baseline_flaky, failure->why.values}};
        } else if (launch.launcher == c.subject.launcher) {
            return Refuted{Outcome::inconclusive,
                           {c.evidence.is_traced ? Why::traced_baseline_fails : Why::baseline_fails,
                            failure->why.values}};
        }
    }
    if (const BareRestarts restarts(c); restarts.passes && !restarts.failures.empty()) {
        return Refuted{Outcome::inconclusive, {Why::baseline_flaky, {restarts.failures.front()}}};
    }
    if (std::ranges::any_of(c.reference, [](const Start* each) { return !each->snapshot; })) {
        return Missing{{Why::no_engine_in_baseline}};
    }
    if (c.bare.size() < baseline_launches || c.reference.size() < baseline_launches) {
        // The last serves for the restart too, where that stops no service.
        return c.wants(
            Claim::baseline, Stage::before_stack,
            {.restarts = c.bare.size() + 1 == baseline_launches && !c.evidence.is_service});
    }
    if (c.inherited() == nullptr) {
        return c.launches(Purpose::canary, {}).empty()
                   ? c.wants(Claim::baseline, Stage::before_stack, {.purpose = Purpose::canary})
                   : Missing{{Why::no_canary}};
    }
    // The engine may have worn out meanwhile.
    const bool is_open = std::ranges::any_of(c.evidence.launches, [&](const Launch& launch) {
        return &launch > c.bare.back() && launch.launcher == c.subject.launcher &&
               launch.purpose == Purpose::workload;
    });
    return c.standard.closes && is_open ? c.wants(Claim::baseline, Stage::after_stack, {})
                                        : Status(Proven{});
}

WorkloadClaims judge_workload(const Case& c) {
    const BareRestarts bare(c);
    WorkloadClaims all;
    Tally tally;
    for (const Launch* launch : c.stacked) {
        if (!launch->starts.empty()) {
            tally.add(launch, failure_in(*launch, false, c));
        }
    }
    all.first_start =
        c.subject.stack.empty()
            ? Proven{}
            : settle(Claim::first_start, tally, bare.passes && c.asks(Claim::restart), c, all);
    // A launch for the probe starts the engine too.
    const auto failed_probe = [&](const StackId& stack) {
        const Launches all_of_them = c.launches(Purpose::probe, stack);
        const auto* found = first_that(all_of_them, [&](const Launch* each) {
            return each->probe ? !each->probe->failures.empty() : !stack.empty();
        });
        return found == nullptr ? nullptr : *found;
    };
    if (const Launch* failed = failed_probe(c.subject.stack);
        failed != nullptr && is_proven(all.first_start) && failed_probe({}) == nullptr) {
        all.first_start = failed->probe
                              ? Missing{{Why::failed_now_and_then, failed->probe->failures}}
                              : not_collected(Claim::first_start);
    }
    all.restart = judge_restart(bare, c, all);
    const bool starts = is_proven(all.first_start);
    all.no_deaths = starts ? judge_events(Claim::no_deaths, new_death_in, c, all)
                           : not_collected(Claim::no_deaths);
    all.no_refusals = is_proven(all.no_deaths) && c.asks(Claim::no_refusals) &&
                              !std::holds_alternative<Refuted>(all.restart)
                          ? judge_events(Claim::no_refusals, degradation_in, c, all)
                          : not_collected(Claim::no_refusals);
    for (const Launch* launch : c.stacked) {
        for (const Start& start : launch->starts) {
            if (const Impairments steps = is_proven(all.no_refusals)
                                              ? skipped_steps(start, c).unaccounted
                                              : Impairments{};
                !steps.empty()) {
                all.no_refusals = Missing{{Why::refused_in_set_up, {steps[0].name}, {}, steps}};
            }
        }
    }
    if (is_proven(all.no_refusals)) {
        all.no_refusals = judge_restrictions(c);
    }
    if (const Strings once =
            is_proven(all.no_refusals) && !c.stacked.empty() ? programs_run_once(c) : Strings{};
        !once.empty()) {
        all.no_refusals = Missing{{Why::done_only_once, {first_few(once)}}};
    }
    return all;
}

} // namespace stackrig
