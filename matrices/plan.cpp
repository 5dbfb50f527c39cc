#include "matrices/plan.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "layers/layer.hpp"
#include "matrices/cell_plan.hpp"
#include "matrices/route_choice.hpp"
#include "matrices/trial_options.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

std::vector<Engine> load_engines(const Request& request) {
    std::vector<Engine> engines;
    std::ranges::transform(request.engines, std::back_inserter(engines), load_engine);
    for (const std::string& unit : request.units) {
        engines.push_back(service_engine(unit, request.process));
    }
    if (!request.command.empty()) {
        engines.push_back(command_engine(request.command));
    }
    for (const Engine& engine : engines) {
        if (std::ranges::count(engines, engine.name, &Engine::name) > 1) {
            throw InputError("two engines are called '" + engine.name +
                             "'; name it once, or give one file another `name`");
        }
        if (engine.shape == Engine::Shape::service && request.workload.empty()) {
            throw InputError(
                "--unit needs a health check, as does an engine file with `unit`; give "
                "one with --workload COMMAND");
        }
    }
    check_route_choices(request, engines);
    return engines;
}

std::vector<LayerId> chosen_layers(const Request& request, const std::vector<Policy>& policies) {
    std::vector<LayerId> layers;
    for (const LayerId layer : all_layers) {
        const bool asked = has(request.layers, name_of(layer));
        const bool covered = std::ranges::count(policies, layer, &Policy::layer) > 0;
        if (asked && !covered) {
            throw InputError(fmt::format("--layer {0}: no policy names that layer; add [{0}] to "
                                         "the policy file",
                                         name_of(layer)));
        }
        if (covered && (asked || request.layers.empty())) {
            layers.push_back(layer);
        }
    }
    return layers;
}

void set_other_settings_apart(Plan& plan, PolicyUse use) {
    for (const Policy& policy : plan.policies) {
        if (policy.layer() != LayerId::settings) {
            continue;
        }
        if (use == PolicyUse::together && plan.request.layers.empty()) {
            plan.other_settings.push_back(policy);
        } else {
            plan.warnings.push_back(fmt::format("{}: these are none of the layers, and only a "
                                                "`check` without --layer applies them: {}",
                                                join(policy.files, ", "),
                                                layer(LayerId::settings).describe(policy.rule)));
        }
    }
    if (plan.layers.empty() && plan.other_settings.empty()) {
        throw InputError("--policy " + join(plan.request.policies, ", ") +
                         ": it has none of the seven layers; try its settings with `check`");
    }
}

} // namespace

Plan make_plan(const Request& request, PolicyUse use) {
    require_names("layer", request.layers, layer_names);
    require_names("runner", request.runners, runner_names);
    PolicyFile loaded = load_policies(request.policies, use);
    Plan plan{.request = request,
              .options = options_from(request),
              .layers = chosen_layers(request, loaded.policies),
              .policies = std::move(loaded.policies),
              .engines = {},
              .files = std::move(loaded.attachments),
              .warnings = std::move(loaded.warnings)};
    set_other_settings_apart(plan, use);
    std::erase_if(plan.policies,
                  [&](const Policy& each) { return !has(plan.layers, each.layer()); });
    std::vector<Engine> engines = load_engines(request);
    plan.request.binaries = assign_binaries(engines, request.binaries);
    for (const std::string& binary : plan.request.binaries) {
        plan.files.emplace_back(binary.substr(binary.find('=') + 1));
    }
    for (const Engine& engine : engines) {
        std::vector<CellPlan> cells;
        cells.reserve(plan.layers.size());
        for (const LayerId layer : plan.layers) {
            cells.push_back(plan_cell(plan, engine, layer));
        }
        plan.engines.push_back({engine, launcher_for(request, engine), cells});
    }
    Strings names = request.policies;
    for (const std::string& engine : request.engines) {
        names.push_back(EngineName(engine).source);
    }
    std::ranges::copy_if(names, std::back_inserter(plan.files), names_a_file);
    for (const std::string& path : {request.rootfs, request.image}) {
        if (is_present(path)) {
            plan.files.emplace_back(path);
        }
    }
    return plan;
}

Strings engine_names(const Plan& plan) {
    Strings names;
    for (const EnginePlan& each : plan.engines) {
        names.push_back(each.engine.name);
    }
    return names;
}

} // namespace stackrig
