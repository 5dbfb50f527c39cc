#include "trials/trial.hpp"

#include "host/identity.hpp"
#include "reports/evidence.hpp"
#include "results/verdict.hpp"
#include "trials/exposure/blind_spots.hpp"
#include "trials/exposure/probing.hpp"
#include "trials/policy_findings.hpp"
#include "trials/read_back.hpp"
#include "trials/rig_limits.hpp"
#include "trials/workload_question.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

std::string flaky_text(const TrialTarget& target) {
    return "the workload fails now and then: " + target.reliable().error();
}

/// One experiment on its way through the steps. A step that decides it ends it.
class TrialRun {
public:
    explicit TrialRun(const Experiment& experiment)
        : target_(*experiment.target), stack_(experiment.stack),
          launcher_(target_.launcher_for(stack_)),
          probes_(experiment.probes || target_.options().probes) {
        std::ranges::transform(stack_, std::back_inserter(trials_), open_trial);
    }

    [[nodiscard]] bool decided() const { return decided_; }
    [[nodiscard]] const std::vector<Trial>& trials() const { return trials_; }

    void check_host() {
        for (const Placement& placement : stack_) {
            if (const auto possible = target_.can_try(placement); !possible) {
                decide(Outcome::skipped, possible.error());
                return;
            }
        }
    }

    void check_baseline() {
        if (const auto& sound = target_.baseline(launcher_).sound; !sound) {
            decide(Outcome::inconclusive, sound.error());
        } else if (!target_.reliable()) {
            decide(Outcome::inconclusive, flaky_text(target_));
        } else if (probes_) {
            // Once the stack is on, it would cost a daemon two more restarts.
            probe_baseline(target_, stack_, launcher_);
        }
    }

    void run_controls() {
        for (std::size_t i = 0; i < stack_.size(); ++i) {
            trials_[i].control = target_.control(stack_[i].policy);
        }
    }

    void run_workload() {
        // A loss is confirmed as a break is, by a second launch.
        for (int done = 0; done < std::max(target_.options().repeat, lost_any_ ? 2 : 1); ++done) {
            first_ = launch(stack_, done < target_.options().repeat ? "trial" : "confirm with");
            if (done > 0 && !first_.passed()) {
                give_up("it passed with the layer, and then failed: " + first_.detail);
            }
            if (!first_.passed()) {
                break;
            }
            if (done == 0 && probes_) {
                probed_ = probe_stack(target_, stack_, launcher_);
            }
            for (bool repeated = done > 0; const Attempt* each : first_.launches()) {
                read_layers_back(*each, std::exchange(repeated, true));
            }
            note_changes(done > 0);
        }
        if (first_.passed()) {
            for (std::size_t i = 0; i < stack_.size(); ++i) {
                question_workload(target_, stack_, stack_[i], first_, probed_, trials_[i]);
            }
            judge_exposure();
            judge_losses();
        }
        if (first_.end == Attempt::End::rejected) {
            decide(Outcome::rejected, first_.detail);
        } else if (first_.end == Attempt::End::unprepared) {
            decide(Outcome::inconclusive, first_.detail);
        }
        decided_ = decided_ || first_.passed();
    }

    void confirm_without() {
        if (const Attempt bare = launch({}, "confirm without"); !bare.passed()) {
            target_.note_flaky("it failed without the layer too: " + bare.detail);
            decide(Outcome::inconclusive, flaky_text(target_));
        }
    }

    void confirm_with() {
        const Attempt again =
            recorded(target_.attempt_undisturbed(stack_, launcher_), "confirm with");
        if (again.passed()) {
            give_up("it failed with the layer, and then passed when no thread was stopped to be "
                    "read: " +
                    first_.detail);
        } else if (!again.broke()) {
            decide(Outcome::inconclusive, "the failure could not be repeated: " + again.detail);
        } else if (const auto fair = rule_out_rig_limits(target_, stack_, again); !fair) {
            decide(Outcome::inconclusive, fair.error());
        } else {
            // A launch that fails outright once has not shown that it hangs.
            const bool hangs = first_.end == again.end && again.end == Attempt::End::timed_out;
            const std::string& detail =
                again.end == Attempt::End::failed ? again.detail : first_.detail;
            decide(hangs ? Outcome::hangs : Outcome::breaks, detail);
            for (Trial& trial : trials_) {
                trial.cause = Cause{.summary = detail};
            }
        }
    }

    void accept_failure() {
        decide(first_.end == Attempt::End::timed_out ? Outcome::hangs : Outcome::breaks,
               first_.detail);
    }

private:
    void decide(Outcome outcome, const std::string& detail) {
        if (!std::exchange(decided_, true)) {
            for (Trial& trial : trials_) {
                trial.outcome = outcome;
                trial.detail = detail;
            }
        }
    }

    /// The engine has never failed without the stack, so its other trials stand.
    void give_up(const std::string& why) {
        decide(Outcome::inconclusive, "the workload fails now and then: " + why);
    }

    Attempt launch(const Stack& stack, const std::string& purpose) {
        return recorded(target_.attempt(stack, launcher_), purpose);
    }

    Attempt recorded(Attempt attempt, const std::string& purpose) {
        for (Trial& trial : trials_) {
            for (const Attempt* each : attempt.launches()) {
                trial.launches.push_back(each->record(purpose));
            }
        }
        return attempt;
    }

    void read_layers_back(const Attempt& attempt, bool repeated) {
        for (std::size_t i = 0; i < stack_.size(); ++i) {
            const Rule& rule = stack_[i].policy.rule;
            ReadBack seen = read_back(target_.engine(), stack_[i], attempt,
                                      target_.baseline(launcher_), probed_);
            const Control& control = target_.control(stack_[i].policy);
            const bool carried = seen.outcome == Outcome::works || seen.outcome == Outcome::already;
            if (carried && control.result == Control::Result::does_not_bite) {
                seen.outcome = Outcome::inconclusive;
                seen.detail = fmt::format("the policy landed, but did not bite. The probe ({}) "
                                          "without it: {}; with it: {}",
                                          control.call, control.without, control.with);
            } else if (carried && control.result == Control::Result::no_probe &&
                       layer_of(rule) != LayerId::settings) {
                seen.findings.push_back({Finding::Kind::no_control, layer_of(rule)});
            }
            if (target_.was_preloaded(rule)) {
                seen.findings.push_back(
                    {Finding::Kind::label_preloaded, layer_of(rule), {source_of(rule)->name}});
            }
            // It is true of the whole stack, and so is said once.
            if (const auto& finding = target_.no_relaunch(); finding && i == 0) {
                seen.findings.push_back(*finding);
            }
            Trial& trial = trials_[i];
            // Of several sandboxes at once, one that lacks the layer is the answer.
            const bool is_one_of_many = repeated && target_.options().concurrent > 1;
            if (is_one_of_many && trial.outcome == Outcome::not_landed) {
                continue;
            }
            if (repeated && trial.outcome != seen.outcome &&
                (!is_one_of_many || seen.outcome != Outcome::not_landed)) {
                seen.outcome = Outcome::inconclusive;
                seen.detail = "the read-back differs from one launch to the next";
            }
            trial.outcome = seen.outcome;
            trial.detail = printable(seen.detail);
            trial.threads = seen.threads;
            trial.proof = seen.proof;
            trial.settings = seen.settings;
            trial.postures = attempt.kinds();
            for (const Finding& finding : seen.findings) {
                add_finding(trial, finding);
            }
        }
    }

    void note_changes(bool repeated) {
        const ThreadComparison comparison = target_.baseline(launcher_).compare(stack_, first_);
        const Differences lost = losses_in(comparison.differences);
        losses_ = repeated ? in_both(losses_, lost) : lost;
        if (!lost.empty() && !lost_any_) {
            lost_any_ = lost;
        }
        for (std::size_t i = 0; i < stack_.size(); ++i) {
            for (const Finding& finding :
                 side_effects(comparison, stack_, stack_[i].policy.layer(), i == 0)) {
                if (!has_finding(trials_[i].findings, finding.kind) ||
                    finding.kind == Finding::Kind::side_effect) {
                    add_finding(trials_[i], finding);
                }
            }
        }
    }

    void judge_exposure() {
        if (!probes_) {
            return;
        }
        const bool replaces_label = std::ranges::any_of(trials_, [](const Trial& trial) {
            return has_finding(trial.findings, Finding::Kind::label_replaced);
        });
        const Reading last = first_.readings.empty() ? Reading{} : first_.readings.back();
        const Expected<> seen = would_show_a_loss(probed_, last, replaces_label);
        const Openings openings = confirm_openings(target_, stack_, launcher_, probed_);
        add_all(losses_, openings.twice);
        if (!openings.once.empty() && !lost_any_) {
            lost_any_ = openings.once;
        }
        // A loss that would be allowed need not be seen.
        if (!target_.options().allow_weaker && losses_.empty()) {
            losses_seen_ =
                seen.and_then([&] { return leaves_landlock(target_, stack_, launcher_); });
        }
    }

    void judge_losses() {
        for (Trial& trial : trials_) {
            const bool landed = holds(trial) || trial.outcome == Outcome::unverified;
            trial.losses = losses_;
            trial.losses_allowed = !losses_.empty() && target_.options().allow_weaker;
            if (landed && !losses_.empty()) {
                trial.outcome = Outcome::weakens;
                trial.detail = differences_text(losses_);
                trial.cause = Cause{.summary = trial.detail};
            } else if (landed && lost_any_) {
                trial.outcome = Outcome::inconclusive;
                trial.detail =
                    "it weakens the engine now and then: " + differences_text(*lost_any_);
            } else if (landed && !losses_seen_) {
                trial.outcome = Outcome::inconclusive;
                trial.detail = losses_seen_.error();
                add_finding(trial, {Finding::Kind::not_probed});
            } else if (landed && target_.options().probes && !first_.saw_every_death) {
                trial.outcome = Outcome::inconclusive;
                trial.detail =
                    "this host did not tell the rig whether a process of the sandbox "
                    "crashed or failed; in a container, share the host's PID and network "
                    "namespaces, or else " +
                    use_lab();
            }
        }
    }

    TrialTarget& target_;
    Stack stack_;
    Runner launcher_;
    bool probes_;
    std::vector<Trial> trials_;
    Attempt first_;
    ProbePair probed_;
    /// What every launch under the stack has lost, and what the first did that lost anything.
    Differences losses_;
    std::optional<Differences> lost_any_;
    Expected<> losses_seen_;
    bool decided_ = false;
};

} // namespace

std::vector<std::vector<Trial>> run_trials(const std::vector<Experiment>& experiments) {
    std::vector<TrialRun> runs(experiments.begin(), experiments.end());
    // Each launch removes its own sandbox. A host-wide edit is undone on the way to the next.
    for (const auto step :
         {&TrialRun::check_host, &TrialRun::check_baseline, &TrialRun::run_controls,
          &TrialRun::run_workload, &TrialRun::confirm_without, &TrialRun::confirm_with}) {
        for (TrialRun& run : runs) {
            if (!run.decided()) {
                (run.*step)();
            }
        }
    }
    std::vector<std::vector<Trial>> trials;
    trials.reserve(runs.size());
    for (const TrialRun& run : runs) {
        trials.push_back(run.trials());
    }
    return trials;
}

std::vector<Trial> try_once(const Experiment& experiment) {
    TrialRun run(experiment);
    for (const auto step :
         {&TrialRun::check_host, &TrialRun::check_baseline, &TrialRun::run_controls,
          &TrialRun::run_workload, &TrialRun::accept_failure}) {
        if (!run.decided()) {
            (run.*step)();
        }
    }
    return run.trials();
}

std::vector<PolicyLine> lines_of(const Policy& policy) {
    const Origin& origin = policy.origin;
    const bool has_texts = origin.has_unit_lines() && origin.lines.size() == origin.places.size();
    std::vector<PolicyLine> lines;
    lines.reserve(origin.places.size());
    for (std::size_t i = 0; i < origin.places.size(); ++i) {
        lines.push_back({origin.places[i], {}, has_texts ? printable(origin.lines[i]) : ""});
    }
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        for (const OtherSetting& each : others->settings) {
            lines.push_back({each.place, each.key});
        }
    }
    return lines;
}

Trial open_trial(const Placement& placement) {
    Trial trial;
    trial.runner = name_of(placement.runner);
    trial.route = placement.route.name;
    trial.policy = placement.policy.name;
    trial.policy_files = placement.policy.files;
    trial.places = lines_of(placement.policy);
    trial.rung = rung_of(placement);
    return trial;
}

void withdraw_if_flaky(const TrialTarget& target, std::vector<Trial>& trials) {
    for (Trial& trial : trials) {
        if (!target.reliable() && trial.outcome != Outcome::skipped &&
            trial.outcome != Outcome::inconclusive) {
            trial.outcome = Outcome::inconclusive;
            trial.detail = flaky_text(target);
            trial.proof.reset();
            trial.findings.clear();
            trial.notes.clear();
            trial.losses.clear();
            trial.settings.clear();
            trial.cause.reset();
        }
    }
}

bool another_may_land(LayerId layer) {
    // Profiles, domains and maps are not ordered from strict to mild.
    return layer == LayerId::apparmor || layer == LayerId::selinux || layer == LayerId::user_ns;
}

Effort rung_of(const Placement& placement) {
    if (placement.runner != Runner::option || placement.route.redeploys) {
        return Effort::redeploy;
    }
    const LayerId id = placement.policy.layer();
    const bool needs_profile =
        id == LayerId::seccomp || id == LayerId::apparmor || id == LayerId::selinux;
    return needs_profile ? Effort::policy : Effort::trivial;
}

} // namespace stackrig
