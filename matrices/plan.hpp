#pragma once

#include "matrices/request.hpp"
#include "policies/policy_file.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// One route and runner, with the policies that it can express, strictest first.
using Candidates = std::vector<Placement>;

struct CellPlan {
    LayerId layer;
    std::vector<Candidates> routes;
    Strings untried_routes;
    Strings untried_policies;
};

/// How the request names an engine: with --engine, with --unit, or by the command after --.
struct EngineChoice {
    enum class Kind { file, unit, command };
    Kind kind = Kind::file;
    std::string name = {};
};

struct EnginePlan {
    Engine engine;
    /// Starts the engine when no layer is on its launch route.
    Runner launcher = Runner::direct;
    std::vector<CellPlan> cells;
    EngineChoice choice = {};
};

struct Plan {
    Request request;
    TrialOptions options;
    std::vector<LayerId> layers;
    std::vector<Policy> policies;
    std::vector<EnginePlan> engines;
    /// The user's files that the plan stands on.
    std::vector<fs::path> files;
    /// The rest of the operator's files, which only a check applies.
    std::vector<Policy> other_settings = {};
    Strings warnings = {};
    /// The request as flags, in one fixed spelling. Results record them, and they name the
    /// checkpoint.
    Strings arguments = {};
    /// NAME=VALUE, for those that the user's files need on another host. They may be secret.
    Strings variables = {};
};

/// Reads every file and checks every name. It starts nothing. Throws InputError.
Plan make_plan(const Request& request, PolicyUse use = PolicyUse::each_alone);

Strings engine_names(const Plan& plan);

/// The plan for some of its layers and engines, to hand to another host.
Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine);

} // namespace stackrig
