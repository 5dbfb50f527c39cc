#pragma once

#include "host/text.hpp"

#include <cstdint>
#include <map>

namespace stackrig {

enum class Outcome { works, already, not_landed, breaks, hangs, rejected, inconclusive, skipped };
enum class Applied { yes, partial, no, unknown };
/// From the least effort to the most.
enum class Effort { trivial, policy, redeploy, not_exposed, engine_blocks };

/// The words for an enum's values, in their order.
template <typename Enum>
const Strings& words_for();

template <typename Enum>
const std::string& word_for(Enum value) {
    return words_for<Enum>().at(static_cast<std::size_t>(value));
}

template <>
const Strings& words_for<Outcome>();
template <>
const Strings& words_for<Applied>();
template <>
const Strings& words_for<Effort>();

struct Coverage {
    int covered = 0;
    int total = 0;
};

/// Threads of one process that carry the same.
struct ThreadGroup {
    int count = 0;
    Strings names;
    /// By layer.
    std::map<std::string, std::string> posture;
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
    /// The least set of a stack's layers that breaks the engine.
    Strings layers = {};
    /// Whether the search ran out of time.
    bool cut_short = false;
};

struct Trial {
    std::string runner;
    std::string route;
    std::string policy;
    /// The policy files that hold it.
    Strings policy_files;
    Effort rung = Effort::redeploy;
    Outcome outcome = Outcome::inconclusive;
    std::string detail;
    Coverage threads;
    Strings notes;
    std::optional<Control> control;
    std::optional<Cause> cause;
    std::vector<LaunchRecord> launches;
};

struct Cell {
    std::string engine;
    std::string layer;
    std::string host;
    /// Or "inferred", where a claim stands in for a cell that could not be measured.
    std::string evidence = "measured";
    /// If this is a product's engine without the product: what differs.
    std::string engine_only;

    Applied applied = Applied::unknown;
    Coverage threads;
    /// What the engine's threads carry at its defaults.
    Strings posture;
    /// What a canary carries under the same launch.
    std::string inherited;
    Strings notes;

    std::optional<Effort> effort;
    /// Why there is no effort.
    std::string reason;
    std::string label;
    std::vector<Trial> trials;
    /// Routes that the engine declares for the layer, and that the run left out.
    Strings untried_routes;
    /// "ROUTE: POLICY (why)"
    Strings untried_policies;
};

struct EngineRecord {
    std::string name;
    /// The words that name it on a command line.
    Strings arguments;
    std::string version;
    /// The SHA-256 of each program, by its path.
    std::map<std::string, std::string> programs;
    std::vector<LaunchRecord> baselines;
};

struct PolicyRecord {
    std::string layer;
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
    /// "run", "check", or "tighten".
    std::string command;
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
struct Claim {
    std::string engine;
    std::string layer;
    std::string label;
    std::string source;
    /// The route and the policy file that the source proposes. No route: the rig has none like it.
    std::string route = {};
    std::string policy_file = {};
    /// The engine's version that it was inferred for.
    std::string version = {};
    /// Where the source's words mean something else than the rig's.
    std::string definition = {};
};

/// A change for the worse from the results that a run was told to expect.
struct Regression {
    std::string engine;
    std::string layer;
    std::string text;
};

struct Results {
    std::vector<HostRecord> hosts;
    std::vector<Cell> cells;
    std::vector<Claim> claims = {};
    std::vector<Regression> regressions = {};
};

/// Adds a part of the same run. Parts from one host share its record.
void join_results(Results& results, const Results& more);

/// Sorts the cells by engine and then by layer, and each host's engines.
void put_in_order(Results& results, const Strings& engines, const Strings& layers);

/// Null if there is no such cell.
const Cell* cell_at(const Results& results, const std::string& engine, const std::string& layer);

/// The values that the cells have in a field, in the order in which they first come.
Strings distinct(const Results& results, std::string Cell::* field);

} // namespace stackrig
