#pragma once

#include "engines/engine.hpp"
#include "results/json.hpp"
#include "trials/attempt.hpp"
#include "trials/launch_request.hpp"
#include "trials/service_life.hpp"

namespace stackrig {

/// An engine, and the evidence that has been collected of it. Each launch is kept, and serves every
/// claim and search that it can. All that touches the host is virtual, so that tests can script it.
class TrialTarget : Uncopyable {
public:
    /// `launcher` starts the engine when no layer is on its launch route.
    TrialTarget(Engine engine, const TrialOptions& options, Runner launcher);
    virtual ~TrialTarget() = default;

    /// Whether this host can take the placement, and may. A refusal has the fix.
    virtual Expected<> can_try(const Placement& placement) = 0;
    virtual const Control& control(const Policy& policy) = 0;

    [[nodiscard]] const Engine& engine() const { return engine_; }
    [[nodiscard]] const TrialOptions& options() const { return options_; }
    [[nodiscard]] const Evidence& evidence() const { return evidence_; }
    [[nodiscard]] Runner launcher_for(const Stack& stack) const;

    /// The standard of a verdict that is kept, but for the last launch, which `close` makes.
    [[nodiscard]] Standard standard() const;

    /// Names the stack for the judge, and notes what the judge must know of it.
    Subject subject_of(const Stack& stack, std::optional<Runner> launcher = {});

    /// Launches what the judge lacks, and returns its last word.
    Judgement ask(const Subject& subject, const Standard& standard);

    /// Makes one launch, or runs one control.
    void collect(const Wanted& wanted);

    const Baseline& baseline(Runner launcher);

    /// A new launch, for a search that needs more of it than the judge does. It is evidence too.
    Attempt launch(const Stack& stack, Runner launcher, bool restarts = false,
                   Capture::Channel output = Capture::Channel::pipe);

    /// The probe's answers with no stack, and under this one.
    ProbePair probe(const Stack& stack, Runner launcher,
                    Standard::Confirm confirm = Standard::Confirm::nothing);

    /// Runs each baseline once more, in case the engine has worn out meanwhile.
    void close();

    /// Takes in what a job, or a run that was cut off, has collected.
    void take_in(const RunPart& part);

    /// What a service's launches put it through, once it has been restarted with no stack.
    [[nodiscard]] const LifePlan& life() const { return life_; }

    [[nodiscard]] int launches() const { return launches_; }

    /// From now on each launch shows how many are done, of about this many.
    void expect_launches(int count) { expected_launches_ = count; }

    /// If set, it is given each launch as that ends.
    std::function<void(const Launch&)> on_launch;

protected:
    [[nodiscard]] const std::map<Runner, Baseline>& baselines() const { return baselines_; }

    void note_dependants(Strings units) { evidence_.dependants = std::move(units); }

private:
    virtual Attempt carry_out(const LaunchRequest& request) = 0;
    virtual ProbeRun carry_out_probe(const LaunchRequest& request, const Strings& paths,
                                     const ProbeRun* bare) = 0;
    virtual Attempt run_canary(Runner launcher) = 0;
    virtual LifePlan possible_life() { return {}; }
    /// Whether the rule's label was there before the run, so that its text may not be the rule's.
    [[nodiscard]] virtual bool was_preloaded(const Rule& /*rule*/) const { return false; }
    /// What the rig has changed for now in the host's policy for the rule's label.
    [[nodiscard]] virtual std::string amendment_to(const Rule& /*rule*/) const { return {}; }

    [[nodiscard]] LaunchRequest request_for(const Launch& launch) const;
    Attempt run_workload(Launch& launch, const LaunchRequest& request);
    void run_probe(Launch& launch, LaunchRequest request);
    void keep(Launch launch);

    Engine engine_;
    const TrialOptions& options_;
    Runner launcher_;
    Evidence evidence_;
    std::map<std::string, Placement> placements_;
    std::map<Runner, Baseline> baselines_;
    std::optional<Milliseconds> slowest_baseline_;
    LifePlan life_;
    bool has_planned_life_ = false;
    int launches_ = 0;
    int expected_launches_ = 0;
};

/// A question for the judge.
struct Inquiry {
    TrialTarget* target;
    Subject subject;
    Standard standard;
};

/// The one loop: it launches whatever the judge lacks, until nothing more would help. The inquiries
/// go through each stage side by side, so that engines of one daemon share its restarts, and one
/// launch with no stack can confirm several breaks.
std::vector<Judgement> collect_for(const std::vector<Inquiry>& inquiries);

} // namespace stackrig
