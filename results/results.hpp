#pragma once

#include "results/exposure.hpp"
#include "results/finding.hpp"

#include <cstdint>
#include <map>

namespace stackrig {

enum class Outcome {
    works,
    already,
    not_landed,
    breaks,
    hangs,
    rejected,
    inconclusive,
    skipped,
    /// The policy landed and the workload passed, and the engine lost a protection that it had.
    weakens,
    /// A setting was accepted, and cannot be read back.
    unverified,
};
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
enum class Measurement { inspect, run, check, tighten, probe };

template <>
const Strings& words_for<Outcome>();
template <>
const Strings& words_for<Applied>();
template <>
const Strings& words_for<Effort>();
template <>
const Strings& words_for<Label>();
template <>
const Strings& words_for<Basis>();
template <>
const Strings& words_for<Measurement>();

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

struct Coverage {
    int covered = 0;
    int total = 0;

    [[nodiscard]] int bare() const { return total - covered; }
};

/// Threads of one process that carry the same.
struct ThreadGroup {
    int count = 0;
    Strings names;
    /// In words, by layer.
    std::map<std::string, std::string> posture;
    /// Results of the first release lack it.
    std::optional<Posture> carries = {};
};

struct ProcessRecord {
    int pid = 0;
    std::string command;
    std::vector<ThreadGroup> threads;
};

struct LaunchRecord {
    /// "baseline", "trial", "confirm without" or "confirm with".
    std::string purpose;
    /// Whether it ran in the folder that the launch before it left.
    bool relaunch = false;
    std::string runner;
    Strings commands;
    bool passed = false;
    std::string ending;
    std::string output;
    std::string errors;
    std::int64_t milliseconds = 0;
    std::vector<ProcessRecord> processes;
    std::vector<ProcessRecord> helpers;
};

struct Control {
    enum class Result { bites, does_not_bite, no_probe };
    Result result = Result::no_probe;
    std::string call;
    std::string without;
    std::string with;
};

template <>
const Strings& words_for<Control::Result>();

struct Cause {
    std::string summary;
    /// What the engine needs and the policy forbids.
    Strings needs = {};
    /// Whether a rerun that allowed just these passed.
    bool proven = false;
    /// The least set of a stack's layers that breaks or weakens the engine.
    std::vector<LayerId> layers = {};
    /// Whether the search ran out of time.
    bool cut_short = false;
};

/// One key of a unit or a daemon that is none of the layers.
struct SettingResult {
    std::string key;
    Outcome outcome = Outcome::unverified;
    std::optional<Proof> proof = {};
    std::string detail = {};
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

struct Trial {
    std::string runner;
    std::string route;
    std::string policy;
    /// The policy files that hold it.
    Strings policy_files;
    /// The lines that make up the policy.
    std::vector<PolicyLine> places;
    Effort rung = Effort::redeploy;
    Outcome outcome = Outcome::inconclusive;
    std::string detail;
    Coverage threads;
    std::optional<Proof> proof;
    Findings findings;
    /// The findings, in words.
    Strings notes;
    /// The protection that the engine had in every baseline launch, and lacks under the stack.
    Differences losses;
    /// Whether --allow-weaker has accepted those.
    bool losses_allowed = false;
    /// What the sandbox's threads carried under the stack.
    ThreadKinds postures;
    /// In a trial of settings: what came of each.
    std::vector<SettingResult> settings;
    /// In the trial that answers a run's cell: what an operator sets, and where.
    Strings to_deploy;
    std::optional<Control> control;
    std::optional<Cause> cause;
    std::vector<LaunchRecord> launches;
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
    /// Why there is no effort.
    std::string reason;
    Label label = Label::inconclusive;
    std::vector<Trial> trials;
    /// Routes that the engine declares for the layer, and that the run left out.
    Strings untried_routes;
    /// In words: "ROUTE: POLICY (why)".
    Strings untried_policies;
    std::vector<SparedPolicy> spared_policies;

    [[nodiscard]] bool is_measured() const { return evidence == Basis::measured; }
    [[nodiscard]] bool is_at_rest() const { return has_finding(findings, Finding::Kind::at_rest); }
    /// Whether no trial was made, though a claim may stand in.
    [[nodiscard]] bool was_skipped() const { return label == Label::skipped || !is_measured(); }
};

struct StackedPolicy {
    LayerId layer = LayerId::seccomp;
    std::string policy;
    std::string route;
};

/// The strictest policies of a run that work on an engine all at once.
struct StackRecord {
    std::vector<StackedPolicy> layers;
    /// In words: "LAYER: why", for each that works alone and not with the others.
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
    Strings device_rules = {};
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
    Strings arguments;
    std::string workload;
    std::string started;
    std::int64_t milliseconds = 0;
    std::vector<EngineRecord> engines;
    std::vector<PolicyRecord> policies;
    /// What was left out of the policy files, or read more kindly than their own programs would.
    Strings warnings;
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

/// A change for the worse from the results that a run was told to expect.
struct Regression {
    std::string engine;
    /// Nothing for a change in exposure.
    std::optional<CellLayer> layer;
    std::string text;
};

/// The rest of what a run has found against the results that it was told to expect.
struct Expectation {
    /// When those were measured.
    std::string started;
    /// The changes that are not for the worse, in words.
    Strings other_changes;
    /// In an audit: the sandboxes that could not be compared, and those that no longer run.
    Strings uncompared = {};
    Strings gone = {};
};

struct Results {
    std::vector<HostRecord> hosts;
    std::vector<Cell> cells;
    std::vector<Inference> claims = {};
    std::vector<Regression> regressions = {};
    std::vector<ClaimedTotals> claimed_totals = {};
    std::optional<Expectation> expectation = {};
};

/// Adds a part of the same run. Parts from one host share its record.
void join_results(Results& results, const Results& more);

/// Sorts the cells by engine and then by layer, and each host's engines.
void put_in_order(Results& results, const Strings& engines);

/// Null if there is no such cell.
const Cell* cell_at(const Results& results, const std::string& engine, CellLayer layer);
/// Null if the host has no record of the cell's engine.
const EngineRecord* engine_of(const Results& results, const Cell& cell);

/// The values that the cells have in a field, in the order in which they first come.
template <typename Value>
std::vector<Value> distinct(const Results& results, Value Cell::* field) {
    std::vector<Value> values;
    for (const Cell& cell : results.cells) {
        add_once(values, cell.*field);
    }
    return values;
}

} // namespace stackrig
