#pragma once

#include "layers/capabilities.hpp"
#include "reports/reasons.hpp"
#include "trials/trial.hpp"

namespace stackrig::test {

/// A thread of host root that has no layer.
inline Thread bare_thread() {
    Thread thread;
    thread.id = 1;
    thread.name = "box";
    thread.capabilities.bounding = all_capabilities();
    thread.ids = {.uids = {0}, .gids = {0}, .groups = {}};
    thread.own.emplace();
    thread.around = {std::make_shared<const Surroundings>(
        Surroundings{{{"/", "/", {}}}, {}, {}, {}, DeviceRules{}})};
    thread.set_filters({});
    return thread;
}

inline Attempt passing(const Thread& thread) {
    Attempt attempt;
    attempt.saw_every_event = true;
    attempt.readings = {
        {.engine = {{.pid = 1, .program = "box", .command = "box", .threads = {thread}}}}};
    return attempt;
}

inline Attempt failing(End end = End::failed) {
    Attempt attempt;
    attempt.fail(end, "exit 1");
    return attempt;
}

inline Placement on_launch(const Rule& rule) {
    return {{"scripted", rule}, launch_route(), Runner::direct};
}

/// A whole run of the probe, in which all is open but what `sides` say.
inline ProbeRun probe_run(std::map<Side, Observations> sides = {{Side::sandbox, {}},
                                                                {Side::engine, {}}}) {
    for (auto& [side, answers] : sides) {
        for (const probe::Description& each : probe::catalog) {
            answers.try_emplace(each.name, Observation{{Answer::open, probe::Cause::call}});
        }
    }
    return {sides};
}

/// An engine whose launches go as a test says. Nothing is started.
class ScriptedTarget final : public TrialTarget {
public:
    /// `under_stack` is told how many launches with a stack came before.
    ScriptedTarget(const TrialOptions& options, Attempt bare,
                   std::function<Attempt(int)> under_stack)
        : TrialTarget({}, options, Runner::direct), without_stack(std::move(bare)),
          under_stack_(std::move(under_stack)) {}

    Trial trial_of(const Placement& placement) {
        Results results{.hosts = {}, .cells = {Cell{}}};
        results.cells[0].trials = {try_alone(*this, placement)};
        put_into_words(results);
        return results.cells[0].trials[0];
    }

    Expected<> can_try(const Placement& /*placement*/) override { return {}; }
    const Control& control(const Policy& /*policy*/) override { return canary_control; }

    Attempt without_stack;
    Thread canary = bare_thread();
    Control canary_control{Control::Result::bites, "", "", ""};
    /// If set, it makes every launch.
    std::function<Attempt(const LaunchRequest&)> script;
    /// What the probe answers under a stack, which may be empty.
    std::function<ProbeRun(const Stack&)> probe_answers = [](const Stack&) { return probe_run(); };

private:
    Attempt carry_out(const LaunchRequest& request) override {
        if (script) {
            return script(request);
        }
        return request.stack.empty() ? without_stack : under_stack_(stacked_++);
    }
    ProbeRun carry_out_probe(const LaunchRequest& request, const Strings& /*paths*/,
                             const ProbeRun* /*bare*/) override {
        return probe_answers(request.stack);
    }
    Attempt run_canary(Runner /*launcher*/) override { return passing(canary); }

    std::function<Attempt(int)> under_stack_;
    int stacked_ = 0;
};

} // namespace stackrig::test
