#include "trials/target.hpp"

#include "host/error.hpp"
#include "host/progress.hpp"
#include "layers/layer.hpp"
#include "layers/pairing.hpp"
#include "trials/placement_facts.hpp"
#include "trials/read_back.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Runner runner_named(const std::string& name) {
    return static_cast<Runner>(std::ranges::find(runner_names, name) - runner_names.begin());
}

Standard only(std::vector<Claim> claims, Standard::Confirm confirm = Standard::Confirm::nothing) {
    return {.claims = std::move(claims), .confirm = confirm, .closes = false, .blames = false};
}

/// By its output, by its effects, or by a worker that had less protection and did not fail.
bool may_have_worked_without_exec(const Attempt& failed, const Attempt& bare) {
    const std::vector<Effect> work = filtered(
        bare.events.effects, [](const Effect& each) { return each.call != Effect::supervision; });
    const auto is_weaker_worker = [&, before = bare.kinds()](const ThreadKind& now) {
        const ThreadKinds old = filtered(before, [&](const ThreadKind& each) {
            return each.worker && each.program == now.program;
        });
        return now.worker && !old.empty() &&
               std::ranges::count(failed.events.deaths, now.program, &Death::program) < 2 &&
               std::ranges::all_of(
                   old,
                   [&](const ThreadKind& each) {
                       return !losses_in(compare(each.posture, now.posture)).empty();
                   });
    };
    return (!bare.output.empty() && failed.output.starts_with(bare.output)) ||
           (std::ranges::count(work, "", &Effect::call) < std::ssize(work) &&
            std::ranges::includes(failed.events.effects, work)) ||
           std::ranges::any_of(failed.kinds(), is_weaker_worker);
}

/// A launch that fails may have run code first. A command has no shell of the rig's, so there it is
/// any program that began with less protection than before. Only one that ends `command` is surely
/// the user's, and no part of a sandbox that then thought better of it.
void note_what_has_run(const Attempt& failed, const Attempt& bare, const Engine& engine,
                       Start& start) {
    if (!failed.traced) {
        start.snapshot = failed.snapshot();
        // The shell may have run where the rig could not hear it.
        const std::size_t shells = bare.helpers.count("/bin/sh");
        start.reached_shell |=
            engine.uses("workload") && shells > 0 && failed.helpers.count("/bin/sh") >= shells;
        return;
    }
    start.reached_shell = may_have_worked_without_exec(failed, bare);
    const std::string command = join(engine.run, " ");
    for (const auto& [line, thread] : failed.at_exec) {
        const auto old = bare.at_exec.find(line);
        if (old != bare.at_exec.end() &&
            !losses_in(compare(old->second.posture, thread.posture)).empty()) {
            start.reached_shell = true;
            if (command.ends_with(line)) {
                start.snapshot = Snapshot{.threads = {thread}, .missed_processes = false};
            }
        }
    }
}

} // namespace

TrialTarget::TrialTarget(Engine engine, const TrialOptions& options, Runner launcher)
    : engine_(std::move(engine)), options_(options), launcher_(launcher),
      evidence_{.is_one_shot = engine_.shape == Engine::Shape::one_shot,
                .is_traced = engine_.shape == Engine::Shape::command,
                .is_service = engine_.shape == Engine::Shape::service,
                .takes_input = engine_.exec_takes_input,
                .has_default_workload = options.workload.command.empty() &&
                                        (engine_.shape == Engine::Shape::one_shot ||
                                         engine_.shape == Engine::Shape::life_cycle)} {
    std::ranges::copy_if(all_layers, std::back_inserter(evidence_.host_lacks),
                         [](LayerId id) { return !layer(id).host_supports(); });
}

Runner TrialTarget::launcher_for(const Stack& stack) const {
    const Placement* around =
        first_that(stack, [](const auto& each) { return each.route.wraps_launch(); });
    return around == nullptr ? launcher_ : around->runner;
}

Standard TrialTarget::standard() const {
    return {.repeat = options_.repeat,
            .allow_weaker = options_.allow_weaker,
            .accepted = options_.accepted,
            .closes = false};
}

Subject TrialTarget::subject_of(const Stack& stack, std::optional<Runner> launcher) {
    Subject subject{{}, name_of(launcher.value_or(launcher_for(stack)))};
    for (const Placement& each : stack) {
        const std::string& id =
            subject.stack.emplace_back(id_of(each, amendment_to(each.policy.rule)));
        if (placements_.try_emplace(id, each).second) {
            evidence_.placed.try_emplace(id,
                                         facts_of(each, engine_, was_preloaded(each.policy.rule)));
        }
    }
    return subject;
}

Judgement TrialTarget::ask(const Subject& subject, const Standard& standard) {
    return collect_for({{this, subject, standard}}).front();
}

LaunchRequest TrialTarget::request_for(const Launch& launch) const {
    constexpr int slack = 10;
    const Milliseconds usual = slowest_baseline_
                                   ? std::max<Milliseconds>(Seconds{10}, *slowest_baseline_ * slack)
                                   : first_timeout;
    const Milliseconds timeout = options_.timeout.value_or(usual);
    LaunchRequest request{.stack = {},
                          .launcher = runner_named(launch.launcher),
                          .workload = options_.workload,
                          .timeout = timeout,
                          .relaunch = launch.restarts,
                          .events = life_.events,
                          .stop_patience = Seconds{5},
                          .read_filters = !launch.undisturbed,
                          .concurrent = options_.concurrent,
                          .wraps_steps = options_.takes_away};
    // The first launch shows whether the engine process ends after `stop`, or outlives its sandbox.
    const auto first = std::ranges::find_if(evidence_.launches, [&](const Launch& each) {
        return each.purpose == Purpose::workload && each.launcher == launch.launcher;
    });
    if (first != evidence_.launches.end()) {
        request.stop_patience = first->starts.back().stopped ? timeout : Milliseconds{};
    }
    for (const std::string& id : launch.stack) {
        request.stack.push_back(placements_.at(id));
    }
    return request;
}

Attempt TrialTarget::run_workload(Launch& launch, const LaunchRequest& request) {
    const bool is_bare = request.stack.empty() && !request.is_loosened;
    const Baseline& bare = is_bare ? baselines_[request.launcher] : baseline(request.launcher);
    const auto began = Clock::now();
    Attempt attempt = carry_out(request);
    attempt.with_restarts = since(began);
    for (const Attempt* each : attempt.launches()) {
        Start& start = launch.starts.emplace_back(each->as_evidence());
        start.left_state = start.left_state || evidence_.is_service;
        if (options_.takes_away && !is_bare && !each->passed()) {
            note_what_has_run(*each, bare.runs.at(0), engine_, start);
        }
        if (!is_bare && start.snapshot && launch.purpose == Purpose::workload) {
            start.read_back = read_back(engine_, request.stack, *each, bare);
        }
    }
    if (is_bare && !attempt.passed() && std::erase(life_.events, attempt.event) > 0) {
        life_.untried[attempt.event] = "it fails with no stack too, " + attempt.detail;
    }
    // Searches read the first few, and then the first that has started over old state.
    constexpr std::size_t most_kept = 3;
    if (auto& runs = baselines_[request.launcher].runs;
        is_bare && attempt.passed() && attempt.saw_engine() &&
        (runs.size() < most_kept || (attempt.earlier && !runs.back().earlier))) {
        runs.push_back(attempt);
    }
    return attempt;
}

void TrialTarget::run_probe(Launch& launch, LaunchRequest request) {
    request.concurrent = 1;
    request.events.clear();
    if (request.stack.empty()) {
        // One launch then serves each stack that is known so far.
        Strings paths;
        for (const auto& [id, placed] : evidence_.placed) {
            std::ranges::for_each(placed.paths, [&](const auto& path) { add_once(paths, path); });
        }
        launch.probe = carry_out_probe(request, paths, nullptr);
        return;
    }
    const Seen<ProbeRun> bare =
        std::ranges::find_if(evidence_.launches.rbegin(), evidence_.launches.rend(),
                             [&](const Launch& each) {
                                 return each.purpose == Purpose::probe && each.stack.empty() &&
                                        each.launcher == launch.launcher &&
                                        each.restarts == launch.restarts;
                             })
            ->probe;
    launch.probe = carry_out_probe(request, bare->paths, &*bare);
    launch.probed_settings = probed_settings(request.stack, *bare, *launch.probe);
}

void TrialTarget::collect(const Wanted& wanted) {
    Launch launch = wanted.launch;
    if (wanted.stage == Wanted::Stage::control) {
        evidence_.placed.at(launch.about).control = control(placements_.at(launch.about).policy);
        return;
    }
    if (launch.restarts && evidence_.is_service && options_.whole_life &&
        !std::exchange(has_planned_life_, true)) {
        life_ = possible_life();
    }
    LaunchRequest request = request_for(launch);
    switch (launch.purpose) {
    case Purpose::probe:
        run_probe(launch, request);
        break;
    case Purpose::canary: {
        const Attempt canary = run_canary(request.launcher);
        launch.starts.push_back(canary.as_evidence());
        const Threads threads = canary.settled_threads();
        baselines_[request.launcher].inherited =
            threads.empty() ? std::nullopt : std::optional(threads.front());
        break;
    }
    case Purpose::question:
        request.workload = question_about(placements_.at(launch.about).policy.rule);
        launch.reply = reply_in(run_workload(launch, request).output);
        break;
    case Purpose::without_shell:
        request.workload = in_place_of_shell(options_.workload);
        run_workload(launch, request);
        break;
    case Purpose::loosened:
        request.is_loosened = true;
        run_workload(launch, request);
        break;
    case Purpose::workload:
    case Purpose::running:
        run_workload(launch, request);
    }
    keep(std::move(launch));
}

void TrialTarget::keep(Launch launch) {
    if (launch.purpose != Purpose::canary) {
        launches_ += static_cast<int>(launch.starts.size());
    }
    if (expected_launches_ > 0) {
        // A search that has outrun its estimate has no better one.
        progress(fmt::format("{}: {} launches done{}", engine_.name, launches_,
                             launches_ < expected_launches_
                                 ? fmt::format(", of about {}", expected_launches_)
                                 : ""));
    }
    if (on_launch) {
        on_launch(launch);
    }
    evidence_.add(std::move(launch));
}

const Baseline& TrialTarget::baseline(Runner launcher) {
    const Subject bare = subject_of({}, launcher);
    if (!baselines_.contains(launcher)) {
        progress(engine_.name + ": baseline");
    }
    Baseline& baseline = baselines_[launcher];
    Verdict verdict = ask(bare, only({})).verdicts.front();
    // A run that resumes has the evidence, and still needs threads to read policies against.
    if (holds(verdict) && (baseline.runs.empty() || !baseline.inherited)) {
        collect({.launch = {.launcher = bare.launcher}});
        collect({.launch = {.purpose = Purpose::canary, .launcher = bare.launcher}});
        verdict = ask(bare, only({})).verdicts.front();
        if (holds(verdict) && (baseline.runs.empty() || !baseline.inherited)) {
            throw Error(engine_.name + " can no longer be read; run again without --resume");
        }
    }
    baseline.fault = holds(verdict) ? std::nullopt : std::optional(verdict.why);
    for (const Attempt& run : baseline.runs) {
        slowest_baseline_ =
            std::max(slowest_baseline_.value_or(Milliseconds{}), Milliseconds{run.milliseconds});
    }
    return baseline;
}

Attempt TrialTarget::launch(const Stack& stack, Runner launcher, bool restarts,
                            Capture::Channel output) {
    baseline(launcher);
    Launch launch{.launcher = name_of(launcher), .stack = subject_of(stack, launcher).stack};
    if (restarts) {
        const Verdict bare = ask(subject_of({}, launcher), only({Claim::restart})).verdicts.front();
        launch.restarts =
            holds(bare) && !has_finding(bare.findings, Finding::Kind::first_launches_only);
    }
    LaunchRequest request = request_for(launch);
    request.output = output;
    Attempt attempt = run_workload(launch, request);
    keep(std::move(launch));
    return attempt;
}

ProbePair TrialTarget::probe(const Stack& stack, Runner launcher, Standard::Confirm confirm) {
    baseline(launcher);
    const Subject subject = subject_of(stack, launcher);
    ask(subject, only({Claim::exposure}, confirm));
    return probed_answers(evidence_, subject);
}

void TrialTarget::close() {
    Standard closing = only({});
    closing.closes = true;
    std::set<std::string> launchers;
    std::ranges::transform(evidence_.launches, std::inserter(launchers, launchers.end()),
                           &Launch::launcher);
    for (const std::string& launcher : launchers) {
        ask({{}, launcher}, closing);
    }
}

void TrialTarget::take_in(const RunPart& part) {
    for (const auto& [id, placed] : part.placed) {
        Placed& known = evidence_.placed.try_emplace(id, placed).first->second;
        known.control = known.control ? known.control : placed.control;
    }
    for (const Launch& launch : part.launches) {
        evidence_.add(launch);
    }
}

std::vector<Judgement> collect_for(const std::vector<Inquiry>& inquiries) {
    const auto judged = [](const Inquiry& each) {
        return judge(each.target->evidence(), each.subject, each.standard);
    };
    for (;;) {
        std::vector<Judgement> all;
        std::optional<Wanted::Stage> stage;
        for (const Inquiry& each : inquiries) {
            if (const auto& wanted = all.emplace_back(judged(each)).wanted) {
                stage = std::min(stage.value_or(wanted->stage), wanted->stage);
            }
        }
        if (!stage) {
            return all;
        }
        for (const Inquiry& each : inquiries) {
            for (auto wanted = judged(each).wanted; wanted && wanted->stage == stage;
                 wanted = judged(each).wanted) {
                each.target->collect(*wanted);
            }
        }
    }
}

} // namespace stackrig
