#pragma once

#include "trials/baseline.hpp"
#include "trials/exposure/probe_log.hpp"
#include "trials/launch_request.hpp"
#include "trials/options.hpp"
#include "trials/service_life.hpp"

namespace stackrig {

/// An engine as its trials see it, with the baselines that they share. All that touches the host
/// is virtual, so that the rules of a trial can be tested on scripted launches.
class TrialTarget {
public:
    /// `launcher` starts the engine when no layer is on its launch route.
    TrialTarget(Engine engine, const TrialOptions& options, Runner launcher)
        : engine_(std::move(engine)), options_(options), launcher_(launcher) {}
    TrialTarget(const TrialTarget&) = delete;
    TrialTarget& operator=(const TrialTarget&) = delete;
    virtual ~TrialTarget() = default;

    /// Whether this host can take the placement, and may. A refusal has the fix.
    virtual Expected<> can_try(const Placement& placement) = 0;
    virtual const Control& control(const Policy& policy) = 0;
    /// Whether the rule's label was there before the run, so that its text may not be the rule's.
    [[nodiscard]] virtual bool was_preloaded(const Rule& rule) const = 0;

    [[nodiscard]] const Engine& engine() const { return engine_; }
    [[nodiscard]] const TrialOptions& options() const { return options_; }
    [[nodiscard]] Runner launcher_for(const Stack& stack) const;
    const Baseline& baseline(Runner launcher);

    /// A launch, and then a relaunch if the options ask for one and the baseline has passed one.
    Attempt attempt(const Stack& stack, Runner launcher,
                    Capture::Channel output = Capture::Channel::pipe);
    /// The same, with no thread stopped to read its filters, to see that a break is not that
    /// reading's doing.
    Attempt attempt_undisturbed(const Stack& stack, Runner launcher);
    /// A launch alone.
    Attempt launch(const Stack& stack, Runner launcher);
    Attempt launch_with(const Workload& workload, const Stack& stack, Runner launcher);
    /// The protection that the engine has lost in a launch that passed.
    Differences losses(const Stack& stack, Runner launcher, const Attempt& attempt);

    /// A launch for the probe. Whatever becomes of it, it is no trial and no baseline. `bare` is
    /// that of the engine with no stack, if this one has a stack.
    ProbeRun probe(const Stack& stack, Runner launcher, const Strings& paths,
                   const ProbeRun* bare) {
        LaunchRequest request = request_for(stack, launcher);
        request.concurrent = 1;
        return carry_out_probe(request, paths, bare);
    }
    ProbeLog& probes() { return probes_; }
    [[nodiscard]] const ProbeLog& probes() const { return probes_; }

    /// Why no relaunch is made, though the options ask for one and it could matter.
    [[nodiscard]] const std::optional<Finding>& no_relaunch() const { return no_relaunch_; }
    /// What a service's attempts put it through, once its baseline has been measured.
    [[nodiscard]] const LifePlan& life() const { return life_; }
    [[nodiscard]] int launches() const { return launches_; }
    /// From now on each launch shows how many are done, of about this many.
    void expect_launches(int count) { expected_launches_ = count; }

    /// A workload that fails now and then with no layer makes all the engine's trials worthless.
    void note_flaky(const std::string& why);
    [[nodiscard]] const Expected<>& reliable() const { return reliable_; }
    /// Runs each baseline once more, in case the engine has worn out meanwhile.
    void close();

protected:
    [[nodiscard]] const std::map<Runner, Baseline>& baselines() const { return baselines_; }

private:
    virtual Attempt carry_out(const LaunchRequest& request) = 0;
    virtual ProbeRun carry_out_probe(const LaunchRequest& request, const Strings& paths,
                                     const ProbeRun* bare) = 0;
    virtual Expected<Thread> read_canary(Runner launcher) = 0;
    /// For a service: the other units that would stop with it. Nothing if it may not be stopped.
    virtual std::optional<Strings> stopping_would_stop() = 0;
    virtual LifePlan possible_life() { return {}; }

    [[nodiscard]] LaunchRequest request_for(const Stack& stack, Runner launcher) const;
    Attempt judged(const LaunchRequest& request);

    void measure(Baseline& baseline, Runner launcher);
    [[nodiscard]] bool may_relaunch(const Baseline& baseline);
    void try_relaunch(Baseline& baseline, Runner launcher);

    Engine engine_;
    const TrialOptions& options_;
    Runner launcher_;
    std::map<Runner, Baseline> baselines_;
    std::optional<Milliseconds> slowest_baseline_;
    ProbeLog probes_;
    Expected<> reliable_;
    std::optional<Finding> no_relaunch_;
    LifePlan life_;
    int launches_ = 0;
    int expected_launches_ = 0;
    bool relaunches_ = false;
    /// Whether the engine process ends after `stop`, as the first launch showed. Some outlive their
    /// sandboxes.
    std::optional<bool> stops_;
};

} // namespace stackrig
