#include "trials/target.hpp"

#include "host/progress.hpp"
#include "trials/service_log.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

Runner TrialTarget::launcher_for(const Stack& stack) const {
    for (const Placement& placement : stack) {
        if (placement.route.wraps_launch()) {
            return placement.runner;
        }
    }
    return launcher_;
}

LaunchRequest TrialTarget::request_for(const Stack& stack, Runner launcher) const {
    constexpr int slack = 10;
    const Milliseconds usual = slowest_baseline_
                                   ? std::max<Milliseconds>(Seconds{10}, *slowest_baseline_ * slack)
                                   : first_timeout;
    const Milliseconds timeout = options_.timeout.value_or(usual);
    constexpr Seconds first_patience{5};
    const Milliseconds patience = stops_ ? (*stops_ ? timeout : Milliseconds{}) : first_patience;
    return {.stack = stack,
            .launcher = launcher,
            .workload = options_.workload,
            .timeout = timeout,
            .events = life_.events,
            .stop_patience = patience,
            .concurrent = options_.concurrent};
}

Attempt TrialTarget::judged(const LaunchRequest& request) {
    Attempt attempt = carry_out(request);
    launches_ += static_cast<int>(attempt.launches().size());
    if (expected_launches_ > 0) {
        progress(fmt::format("{}: {} launches done, of about {}", engine_.name, launches_,
                             std::max(launches_, expected_launches_)));
    }
    if (attempt.passed() && !stops_) {
        stops_ = attempt.stopped;
    } else if (stops_ == true && !attempt.stopped) {
        attempt.fail(Attempt::End::timed_out, "the engine process did not end after `stop`");
    }
    if (options_.whole_life && engine_.shape == Engine::Shape::command) {
        attempt.logged_refusals = refusals_in(attempt.errors);
    }
    if (!request.stack.empty() && attempt.passed()) {
        const Baseline& bare = baselines_.at(request.launcher);
        bare.judge_casualties(request.stack, attempt);
        Strings usual;
        for (const Attempt& run : bare.runs) {
            append(usual, run.logged_refusals);
        }
        if (const auto line = first_unusual(attempt.logged_refusals, usual)) {
            attempt.fail(Attempt::End::failed, "it carried on, but logged: " + printable(*line));
        }
    }
    return attempt;
}

Attempt TrialTarget::attempt(const Stack& stack, Runner launcher, Capture::Channel output) {
    baseline(launcher);
    LaunchRequest request = request_for(stack, launcher);
    request.output = output;
    request.relaunch = relaunches_;
    return judged(request);
}

Attempt TrialTarget::attempt_undisturbed(const Stack& stack, Runner launcher) {
    LaunchRequest request = request_for(stack, launcher);
    request.relaunch = relaunches_;
    request.read_filters = false;
    return judged(request);
}

Attempt TrialTarget::launch(const Stack& stack, Runner launcher) {
    return launch_with(options_.workload, stack, launcher);
}

Attempt TrialTarget::launch_with(const Workload& workload, const Stack& stack, Runner launcher) {
    baseline(launcher);
    LaunchRequest request = request_for(stack, launcher);
    request.workload = workload;
    return judged(request);
}

Differences TrialTarget::losses(const Stack& stack, Runner launcher, const Attempt& attempt) {
    return losses_in(baseline(launcher).compare(stack, attempt).differences);
}

void TrialTarget::measure(Baseline& baseline, Runner launcher) {
    // Flakiness shows only in numbers, so a quick engine gets more runs than a slow one.
    constexpr std::size_t fewest_runs = 3;
    constexpr std::size_t most_runs = 10;
    const Deadline enough = after(Seconds{1});
    Milliseconds slowest{};
    for (auto& runs = baseline.runs;
         baseline.sound && runs.size() < (Clock::now() < enough ? most_runs : fewest_runs);) {
        const Attempt& run = runs.emplace_back(launch({}, launcher));
        slowest = std::max(slowest, Milliseconds{run.milliseconds});
        if (!run.passed()) {
            baseline.sound = because((runs.size() == 1 ? "the baseline fails, with no layer added: "
                                                       : "the baseline fails now and then: ") +
                                     run.detail +
                                     (run.traced ? ". The rig traces a command, so one that uses "
                                                   "ptrace itself needs an engine file"
                                                 : ""));
        } else if (!run.saw_engine()) {
            baseline.sound =
                because("no process of the baseline is the engine process; check [process] in the "
                        "engine file, and that the engine passes on its standard input");
        }
    }
    if (baseline.sound) {
        slowest_baseline_ = std::max(slowest_baseline_.value_or(slowest), slowest);
        baseline.sound =
            read_canary(launcher).map([&](const Thread& canary) { baseline.inherited = canary; });
    }
}

const Baseline& TrialTarget::baseline(Runner launcher) {
    const auto [entry, fresh] = baselines_.try_emplace(launcher);
    Baseline& baseline = entry->second;
    if (fresh) {
        progress(engine_.name + ": baseline");
        measure(baseline, launcher);
        if (baseline.sound && options_.relaunch && !relaunches_ && !no_relaunch_ &&
            may_relaunch(baseline)) {
            try_relaunch(baseline, launcher);
        }
    }
    return baseline;
}

bool TrialTarget::may_relaunch(const Baseline& baseline) {
    if (engine_.shape != Engine::Shape::service) {
        return baseline.runs.back().left_state;
    }
    const auto others = stopping_would_stop();
    if (others && !others->empty()) {
        no_relaunch_ = Finding{Finding::Kind::stop_not_tried, {}, *others};
    }
    return others && others->empty();
}

void TrialTarget::try_relaunch(Baseline& baseline, Runner launcher) {
    if (options_.whole_life && engine_.shape == Engine::Shape::service) {
        life_ = possible_life();
    }
    LaunchRequest request = request_for({}, launcher);
    request.relaunch = true;
    Attempt bare = judged(request);
    while (!bare.passed() && std::erase(life_.events, bare.event) > 0) {
        life_.untried[bare.event] = "it fails with no stack too, " + bare.detail;
        request.events = life_.events;
        bare = judged(request);
    }
    if (bare.passed()) {
        relaunches_ = true;
        baseline.runs.push_back(bare);
        return;
    }
    // One chance failure must not take the relaunch out of every trial.
    const Attempt again = bare.earlier ? judged(request) : bare;
    if (again.passed() || !again.earlier) {
        note_flaky(bare.detail);
    } else {
        no_relaunch_ = Finding{Finding::Kind::first_launches_only, {}, {bare.detail}};
    }
}

void TrialTarget::note_flaky(const std::string& why) {
    if (reliable_) {
        reliable_ = because(why);
    }
}

void TrialTarget::close() {
    for (auto& [launcher, baseline] : baselines_) {
        if (baseline.sound) {
            if (const Attempt& last = baseline.runs.emplace_back(launch({}, launcher));
                !last.passed()) {
                note_flaky(last.detail);
            }
        }
    }
}

} // namespace stackrig
