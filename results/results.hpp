#pragma once

#include "judge/fallback.hpp"

#include <cstdint>
#include <map>

namespace stackrig {

enum class Applied { yes, partial, no, unknown };
/// From the least effort to the most.
enum class Effort { trivial, policy, redeploy, not_exposed, engine_blocks };

/// The study's labels.
enum class Label {
    pass,
    stack_trivial,
    stack_policy,
    stack_redeploy,
    not_exposed,
    engine_blocks,
    skipped,
    inconclusive
};
/// `inferred` is for a claim that stands in for a cell which could not be measured.
enum class Basis { measured, inferred };
enum class Measurement { inspect, run, check, tighten, probe, fallbacks };

STACKRIG_WORDS(Applied, "yes partial no unknown")
STACKRIG_WORDS(Effort, "trivial policy redeploy not-exposed engine-blocks")
STACKRIG_WORDS(
    Label,
    "pass stack-trivial stack-policy stack-redeploy not-exposed engine-blocks skipped inconclusive")
STACKRIG_WORDS(Basis, "measured inferred")
STACKRIG_WORDS(Measurement, "inspect run check tighten probe fallbacks")

/// A cell's layer. A check may have a layer several times, as "NAME", "NAME #2" and so on.
struct CellLayer {
    CellLayer(LayerId layer = LayerId::seccomp, int number = 1) : id(layer), copy(number) {}

    LayerId id;
    int copy;

    [[nodiscard]] std::string name() const {
        return name_of(id) + (copy == 1 ? "" : " #" + std::to_string(copy));
    }
    bool operator==(const CellLayer&) const = default;
};

struct Cause {
    /// What the engine said or lost, and then `remark`.
    std::string summary = {};
    /// What limits the search's answer.
    std::string remark = {};
    /// What the engine needs and the policy forbids.
    Strings needs = {};
    /// Whether a rerun that allowed just these passed.
    bool proven = false;
    /// The least set of a stack's layers that breaks or weakens the engine.
    std::vector<LayerId> layers = {};
    /// Whether the search ran out of time.
    bool cut_short = false;
};

/// A line of the user's file.
struct PolicyLine {
    /// FILE:LINE
    std::string place;
    /// For a line that is one of the other settings.
    std::string key = {};
    /// For a line of a unit.
    std::string text = {};
};

/// One policy on one route, with the judge's verdict on it.
struct Trial : Verdict {
    std::string runner;
    std::string route;
    std::string policy;
    /// The policy files that hold it.
    Strings policy_files;
    /// The lines that make up the policy.
    std::vector<PolicyLine> places;
    Effort rung = Effort::redeploy;
    /// The stack that it was tried in, and its own place there.
    Subject subject;
    std::size_t place = 0;
    /// The findings that come from how the rig chose the policy, and not from the judge.
    Findings origin;
    /// The reason and the findings, in words.
    std::string detail;
    Strings notes;
    /// In the trial that answers a run's cell: what an operator sets, and where.
    Strings to_deploy;
    std::optional<Cause> cause;
    std::vector<LaunchRecord> launches;

    /// Takes a verdict in the place of any earlier one, which rested on less evidence.
    void take(const Verdict& verdict);
};

/// A policy that a run left out on a route, since an earlier one had decided that route.
struct SparedPolicy {
    std::string route;
    std::string policy;

    bool operator==(const SparedPolicy&) const = default;
};

struct Cell {
    std::string engine;
    CellLayer layer;
    std::string host;
    Basis evidence = Basis::measured;
    /// If this is a product's engine without the product: what differs.
    std::string engine_only;

    Applied applied = Applied::unknown;
    Coverage threads;
    /// What the engine's threads carry at its defaults.
    Strings posture;
    /// What a canary carries under the same launch.
    std::string inherited;
    Findings findings;
    /// The findings, in words.
    Strings notes;
    std::optional<Effort> effort;
    /// Why there is no effort, and that in words.
    Reason why;
    std::string reason;
    Label label = Label::inconclusive;
    std::vector<Trial> trials;
    /// Routes that the engine declares for the layer, and that the run left out.
    Strings untried_routes;
    /// In words: "ROUTE: POLICY (why)".
    Strings untried_policies;
    std::vector<SparedPolicy> spared_policies;
    /// Whether `inspect` read it from a process that ran already.
    bool at_rest = false;

    [[nodiscard]] bool is_measured() const { return evidence == Basis::measured; }
    /// Whether no trial was made, though a claim may stand in.
    [[nodiscard]] bool was_skipped() const { return label == Label::skipped || !is_measured(); }
};

struct StackedPolicy {
    LayerId layer = LayerId::seccomp;
    std::string policy;
    std::string route;
};

/// A layer or a setting that a search did not add in some way.
struct Omission {
    std::string name;
    /// The policy that was tried, and its route. Both are empty if none was.
    std::string policy = {};
    std::string route = {};
    /// The other layer or setting that then did not land, if that is why.
    std::string other = {};
    /// Nothing if no trial has spoken against it.
    std::optional<Outcome> outcome = {};
    Reason why = {};
};

/// The strictest policies of a run that work on an engine all at once.
struct StackRecord {
    std::vector<StackedPolicy> layers;
    Subject subject;
    /// Those that work alone and not with the others, and each in words, as "LAYER: why".
    std::vector<Omission> omitted;
    Strings left_out;
    /// What the sandbox's threads carried under it.
    ThreadKinds postures;
    /// Of whole launches, made in turns.
    std::vector<std::int64_t> milliseconds_without;
    std::vector<std::int64_t> milliseconds_with;
};

/// What `inspect` knows of a running sandbox beside its threads.
struct RunningRecord {
    /// The engine that runs it, for one that `--all` found.
    std::string engine;
    int pid = 0;
    /// The same for as long as it is the same process, which can lose no filter.
    std::string instance;
    /// The host's paths that are mounted in it, and give power over the host.
    Strings privileged_mounts;
    /// Its own mount points, of volumes too.
    Strings read_only_mounts = {};
    Strings writable_mounts = {};
    /// Only version 0.1.0 wrote these. A posture has them now.
    Strings device_rules = {};
    /// Digests by which its program can be known again, should it come back with no sandbox.
    Strings signatures = {};
};

/// One probe of one engine, at its defaults and under the stack.
struct Exposure {
    Side from = Side::sandbox;
    ProbeKind kind = ProbeKind::primitive;
    std::string probe;
    ProbeAnswer before;
    /// Nothing if there is no stack.
    std::optional<ProbeAnswer> after;
    /// The layer or setting that made the change, if that is known.
    std::optional<std::string> by;

    /// Under the stack, if there is one.
    [[nodiscard]] const ProbeAnswer& last() const { return after ? *after : before; }
    [[nodiscard]] bool was_closed_by_stack() const {
        return before.answer == Answer::open && after && after->answer == Answer::closed;
    }
};

struct EngineRecord {
    std::string name;
    /// The words that name it on a command line.
    Strings arguments;
    std::string version;
    /// The SHA-256 of each program, by its path.
    std::map<std::string, std::string> programs;
    std::vector<LaunchRecord> baselines;
    /// What its threads carry at its defaults, and what a canary has from the host.
    ThreadKinds postures = {};
    std::optional<Posture> inherited = {};
    /// What the probe has shown, and why it has not shown more.
    std::vector<Exposure> exposure = {};
    Strings probe_gaps = {};
    /// In a run with --stacks.
    std::optional<StackRecord> stack = {};
    std::optional<RunningRecord> running = {};
    /// Why it could not be launched with no stack, if it could not.
    std::optional<Reason> unmeasured = {};
    /// The stack that `exposure` is of, if it was to be probed.
    std::optional<Subject> probed = {};
    /// What its trials and its exposure are judged from.
    Evidence evidence = {};
};

/// What an engine does without one thing that it may rely on. Its verdict is the worst of its
/// ways'.
struct Fallback : FallbackVerdict {
    std::string engine;
    std::string host;
    std::string without;
    std::vector<Removal> ways;
    /// Those of them that gave this answer.
    Strings hows = {};
    /// The reason, in words.
    std::string detail = {};
};

struct PolicyRecord {
    LayerId layer = LayerId::seccomp;
    std::string name;
    /// As a policy file has it.
    std::string text;
    /// The SHA-256 of its profile or module.
    std::string source;
};

struct HostRecord {
    std::string name;
    std::string os;
    std::string kernel;
    std::string lsm;
    std::string cgroups;
    std::string systemd;
    /// "kvm" or "emulated" for the lab.
    std::string lab;
    std::string stackrig;
    Measurement command = Measurement::inspect;
    /// Whether a setting that is `unverified` keeps a check from passing.
    bool strict = false;
    /// The user's choices in the judge's standard.
    int repeat = 1;
    bool allow_weaker = false;
    Strings accepted;
    Strings arguments;
    std::string workload;
    std::string started;
    std::int64_t milliseconds = 0;
    /// Every start of an engine, for a search or a probe too, and the sum of their times. A
    /// daemon's restart counts towards the launch that needs it.
    std::int64_t launches = 0;
    std::int64_t launch_milliseconds = 0;
    std::vector<EngineRecord> engines;
    std::vector<PolicyRecord> policies;
    /// What was left out of the policy files, or read more kindly than their own programs would.
    Strings warnings;

    [[nodiscard]] Standard standard() const { return {repeat, allow_weaker, accepted}; }
    /// Version 0.1.0 recorded no evidence for the judge, so its outcomes stand as they were stored.
    [[nodiscard]] bool has_stored_outcomes() const {
        return stackrig == "0.1.0" && std::ranges::all_of(engines, [](const auto& each) {
                   return each.evidence.placed.empty();
               });
    }
    [[nodiscard]] bool ran_a_check() const {
        return command == Measurement::check || command == Measurement::tighten;
    }
};

/// What someone has inferred about a cell. No trial ever reads one.
struct Inference {
    std::string engine;
    LayerId layer = LayerId::seccomp;
    Label label = Label::skipped;
    std::string source;
    /// The route and the policy file that the source proposes. No route: the rig has none like it.
    std::string route = {};
    std::string policy_file = {};
    /// The engine's version that it was inferred for.
    std::string version = {};
    /// Where the source's words mean something else than the rig's.
    std::string definition = {};
};

/// What someone has counted from inside an engine's sandbox, at its defaults.
struct ClaimedTotals {
    std::string engine;
    int primitives = 0;
    int leaks = 0;
};

/// One difference between two results.
struct Change {
    enum class Kind {
        no_longer_measured,
        newly_measured,
        applied,
        bare_threads,
        engine_only,
        effort,
        /// Either trial may be missing.
        outcome,
        cause,
        /// At the engine's defaults, or else under the trials.
        posture,
        unpaired_threads,
        /// The layer has come into the stack that works as a whole, or has gone from it.
        stacked,
        stack_posture,
        /// The values are the probe's kind and name, its side, and its answers before and after.
        probe,
        probe_at_defaults,
        no_longer_probed,
        no_longer_restarts,
        /// Of a running sandbox. The values are the paths.
        new_mounts,
        now_writable,
        device_rules,
        /// Nothing that was expected is like it, or one side has no postures.
        uncompared,
        gone,
        /// It has gone, and its program runs on the host.
        unsandboxed,
        nothing_compared,
        /// The values are what is taken away, and the answers before and after.
        fallback,
    };

    Kind kind = Kind::outcome;
    /// `failed` for a change for the worse, and `incomplete` for one that may hide such a change.
    Grade grade = Grade::failed;
    std::string engine = {};
    std::string host = {};
    /// Nothing for a change that is of no one layer.
    std::optional<CellLayer> layer = {};
    Difference difference = {};
    Strings values = {};
    /// The sandbox that a running one was held against, if that had another name.
    std::string peer = {};
    /// While both results are at hand: what was compared. Results keep the words in `text`.
    const Cell* before = nullptr;
    const Cell* after = nullptr;
    const Trial* trial_before = nullptr;
    const Trial* trial_after = nullptr;
    std::string text = {};
};

/// The rest of what a run has found against the results that it was told to expect.
struct Expectation {
    /// When those were measured.
    std::string started;
    /// The changes that are not for the worse, in words.
    Strings other_changes;
    /// The engines or sandboxes that could not be compared in full, and those that no longer run.
    Strings uncompared = {};
    Strings gone = {};
};

struct Results {
    std::vector<HostRecord> hosts;
    std::vector<Cell> cells;
    std::vector<Inference> claims = {};
    std::vector<Change> regressions = {};
    std::vector<ClaimedTotals> claimed_totals = {};
    std::optional<Expectation> expectation = {};
    std::vector<Fallback> fallbacks = {};
};

/// Adds a part of the same run. Parts from one host share its record.
void join_results(Results& results, const Results& more);

/// Sorts the cells by engine and then by layer, and each host's engines.
void put_in_order(Results& results, const Strings& engines);

/// Null if there is no such cell.
const Cell* cell_at(const Results& results, const std::string& engine, CellLayer layer);
/// Whether two host records are of one machine. A merge numbers the later ones of a name.
bool same_machine(const std::string& one, const std::string& other);

/// Null if the results have lost it.
const HostRecord* host_of(const Results& results, const Cell& cell);

/// Null if the host has no record of the cell's engine.
const EngineRecord* engine_of(const Results& results, const Cell& cell);

} // namespace stackrig
