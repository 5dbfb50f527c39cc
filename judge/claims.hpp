#pragma once

#include "judge/judge.hpp"
#include "judge/known_refusals.hpp"
#include "layers/pairing.hpp"

// The rule for each claim. Only the judge itself includes this.
namespace stackrig {

using Why = Reason::Kind;

struct Missing {
    Reason why;
    /// Nothing if no launch would help.
    std::optional<Wanted> wanted = {};
};

struct Proven {
    Reason why = {};
};

struct Refuted {
    Outcome outcome;
    Reason why;
};

/// It starts as `Missing`.
using Status = std::variant<Missing, Proven, Refuted>;

inline bool is_proven(const Status& status) {
    return std::holds_alternative<Proven>(status);
}

using Launches = std::vector<const Launch*>;

/// The part of the evidence that bears on one subject. Its pointers compare in the order of time.
class Case {
public:
    Case(const Evidence& all, const Subject& judged, const Standard& asked);

    [[nodiscard]] Launches launches(Purpose purpose, const StackId& stack,
                                    const std::string& about = {}) const;

    /// The claim waits for this launch, under the subject's own launcher.
    [[nodiscard]] Missing wants(Claim claim, Wanted::Stage stage, Launch launch) const;

    /// The starts under the stack that ran code, and whose threads were read whole.
    [[nodiscard]] std::vector<std::vector<const Start*>> read_launches() const;

    /// What a canary has from the host. Null if it was not read.
    [[nodiscard]] const Posture* inherited() const;

    [[nodiscard]] bool asks(Claim claim) const { return has(standard.claims, claim); }

    [[nodiscard]] bool takes_away() const { return !standard.taken.empty(); }

    /// Whether the user has waived this, which is then noted in `used_waivers`.
    [[nodiscard]] bool accepts(const std::string& name) const;

    /// Those of each start with no stack.
    [[nodiscard]] std::vector<const Events*> bare_events() const;

    /// The refusals of a start that no launch without the stack had.
    [[nodiscard]] const std::vector<Refusal>& new_refusals(const Start& start) const;

    const Evidence& evidence;
    const Subject& subject;
    const Standard& standard;
    /// Shorter than the stack if the evidence has lost one.
    std::vector<const Placed*> placed;
    /// The workload's launches with no stack, and with this one.
    Launches bare;
    Launches stacked;
    /// The starts that all others are compared with: those of the first launches with no stack, and
    /// of the first restart. A later one would let an engine that stays weaker excuse itself.
    std::vector<const Start*> reference;
    mutable Strings used_waivers;

private:
    mutable std::optional<KnownRefusals> old_refusals_;
    mutable std::map<const Start*, std::vector<Refusal>> new_refusals_;
};

inline constexpr std::size_t baseline_launches = 3;

inline Missing not_collected(Claim claim) {
    return {{Why::not_collected, {word_for(claim)}}};
}

Status judge_baseline(const Case& c);

/// The claims that the workload's own launches decide.
struct WorkloadClaims {
    Status first_start;
    Status restart;
    Status no_deaths;
    Status no_refusals;
    Findings findings = {};
    /// The launch with no stack that confirms a break.
    const Launch* confirmation = nullptr;
};

WorkloadClaims judge_workload(const Case& c);

/// A program that is refused one call on many paths is named once, with the first.
void add_impairment(Impairments& all, const Impairment& more);

/// The steps of an engine's set-up that are newly refused.
struct SkippedSteps {
    /// Those that confine, and whose effect no snapshot shows.
    Differences lost;
    /// Those of which nothing tells whether the engine has made up for them.
    Impairments unaccounted;
};

SkippedSteps skipped_steps(const Start& start, const Case& c);
/// All new refusals, as the first guess at why a start has failed.
Impairments suspects_in(const Start& start, const Case& c);
/// What has stopped working in a start that passed, and that the user has not accepted.
Impairments impairments_in(const Start& start, const Case& c);

/// An application's baseline keeps its user, its limits and its mounts' options. Where that is
/// denied something, only a launch without them shows whose doing it is.
Status judge_restrictions(const Case& c);

/// Those of the first launch that no other has run, as when a build is then up to date.
Strings programs_run_once(const Case& c);

struct FunctionClaim {
    Status status;
    /// Those that are lost, and that the workload is not taken to need.
    Strings others = {};
};

FunctionClaim judge_functions(const Case& c);

struct Landing {
    Status status;
    /// The outcome, if this and every other claim is proven.
    Outcome pass = Outcome::works;
    Coverage threads = {};
    std::optional<Proof> proof = {};
    Findings findings = {};
    std::vector<SettingResult> settings = {};
};

/// `place` is that of one policy in the stack.
Landing judge_landing(const Case& c, std::size_t place);
Status judge_control(const Placed& placed, const Case& c, std::size_t place);

/// A policy against the threads of one sandbox, by what the host shows of them.
Landing judge_fits(const Placed& placed, const ReadBack& read);

/// `probed` has the states that only the probe shows. It is null for a process that runs already.
Landing judge_settings(const ReadBack& read, const ReadBack* probed, const Case& c);

struct LossClaim {
    Status status;
    Differences losses = {};
};

/// How the threads under the stack differ from the baseline's, in each launch.
std::vector<ThreadComparison> compare_launches(const Case& c);
LossClaim judge_posture(const Case& c, const std::vector<ThreadComparison>& comparisons);
LossClaim judge_exposure(const Case& c, bool replaces_label);

/// Proven once the probe has run with no stack, and then under it.
Status probes_made(const Case& c, Claim claim);
Missing another_probe(const Case& c, Claim claim);

struct ProbeRuns {
    const ProbeRun* before;
    std::vector<const ProbeRun*> stacked;
};

/// Only for probes that have been made.
ProbeRuns probe_runs(const Case& c);

} // namespace stackrig
