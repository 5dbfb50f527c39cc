#pragma once

#include "layers/capabilities.hpp"
#include "trials/trial.hpp"

namespace stackrig::test {

/// A thread of host root that has no layer.
inline Thread bare_thread() {
    Thread thread;
    thread.id = 1;
    thread.name = "box";
    thread.capabilities.bounding = all_capabilities();
    thread.ids = {.uids = {0}, .gids = {0}, .groups = {}};
    thread.set_filters({});
    return thread;
}

inline Attempt passing(const Thread& thread) {
    Attempt attempt;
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

/// An engine whose launches go as a test says. Nothing is started.
class ScriptedTarget final : public TrialTarget {
public:
    /// `under_stack` is told how many launches with a stack came before.
    ScriptedTarget(const TrialOptions& options, Attempt bare,
                   std::function<Attempt(int)> under_stack)
        : TrialTarget({}, options, Runner::direct), without_stack(std::move(bare)),
          under_stack_(std::move(under_stack)) {}

    Trial trial_of(const Placement& placement) {
        return run_trials({{this, {placement}}}).at(0).at(0);
    }

    Expected<> can_try(const Placement& /*placement*/) override { return {}; }
    const Control& control(const Policy& /*policy*/) override { return canary_control; }
    [[nodiscard]] bool was_preloaded(const Rule& /*rule*/) const override { return false; }

    Attempt without_stack;
    Thread canary = bare_thread();
    Control canary_control{Control::Result::bites, "", "", ""};
    /// What the probe answers under a stack, which may be empty.
    std::function<ProbeRun(const Stack&)> probe_answers = [](const Stack&) { return ProbeRun{}; };

private:
    Attempt carry_out(const LaunchRequest& request) override {
        return request.stack.empty() ? without_stack : under_stack_(stacked_++);
    }
    ProbeRun carry_out_probe(const LaunchRequest& request, const Strings& /*paths*/,
                             const ProbeRun* /*bare*/) override {
        return probe_answers(request.stack);
    }
    Expected<Thread> read_canary(Runner /*launcher*/) override { return canary; }
    std::optional<Strings> stopping_would_stop() override { return std::nullopt; }

    std::function<Attempt(int)> under_stack_;
    int stacked_ = 0;
};

} // namespace stackrig::test
