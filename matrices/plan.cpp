#include "matrices/plan.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "layers/layer.hpp"
#include "matrices/routing.hpp"
#include "matrices/unused_input.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

std::vector<EngineChoice> engine_choices(const Request& request) {
    std::vector<EngineChoice> choices;
    choices.reserve(request.engines.size() + request.units.size() + 1);
    for (const std::string& name : request.engines) {
        choices.push_back({EngineChoice::Kind::file, name});
    }
    for (const std::string& unit : request.units) {
        choices.push_back({EngineChoice::Kind::unit, unit});
    }
    if (!request.command.empty()) {
        choices.push_back({EngineChoice::Kind::command});
    }
    return choices;
}

Engine chosen_engine(const Request& request, const EngineChoice& choice) {
    switch (choice.kind) {
    case EngineChoice::Kind::unit:
        return service_engine(choice.name, request.process);
    case EngineChoice::Kind::command:
        return command_engine(request.command);
    case EngineChoice::Kind::file:
        break;
    }
    return load_engine(choice.name);
}

std::vector<Engine> load_engines(const Request& request, const std::vector<EngineChoice>& choices) {
    std::vector<Engine> engines =
        mapped(choices, [&](const EngineChoice& choice) { return chosen_engine(request, choice); });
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
    PolicyFile loaded = load_policies(request.policies, use, request.container, request.drafts);
    Plan plan{.request = request,
              .options = options_from(request),
              .layers = chosen_layers(request, loaded.policies),
              .policies = std::move(loaded.policies),
              .engines = {},
              .files = std::move(loaded.attachments),
              .warnings = std::move(loaded.warnings)};
    set_other_settings_apart(plan, use);
    if (use == PolicyUse::together) {
        append(plan.warnings, left_out_of_check(plan));
    }
    std::erase_if(plan.policies,
                  [&](const Policy& each) { return !has(plan.layers, each.layer()); });
    const std::vector<EngineChoice> choices = engine_choices(request);
    std::vector<Engine> engines = load_engines(request, choices);
    apply_deployment_flags(engines, request, loaded);
    plan.request.binaries.clear();
    for (const Binary& binary : assign_binaries(engines, request.binaries)) {
        plan.request.binaries.push_back(binary.text());
        plan.files.push_back(binary.path);
    }
    for (auto choice = choices.begin(); const Engine& engine : engines) {
        std::vector<CellPlan> cells =
            mapped(plan.layers, [&](LayerId layer) { return plan_cell(plan, engine, layer); });
        plan.engines.push_back({engine, launcher_for(request, engine), cells, *choice++});
    }
    Strings names = request.policies;
    for (const std::string& engine : request.engines) {
        names.push_back(EngineName(engine).source);
    }
    std::ranges::copy_if(names, std::back_inserter(plan.files), names_a_file);
    for (const std::string& path : with(request.images, {request.rootfs})) {
        if (is_present(path)) {
            plan.files.emplace_back(path);
        }
    }
    return plan;
}

Strings engine_names(const Plan& plan) {
    return mapped(plan.engines, [&](const EnginePlan& each) { return each.engine.name; });
}

Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine) {
    std::erase_if(plan.layers, std::not_fn(keeps_layer));
    std::erase_if(plan.engines, [&](const EnginePlan& each) { return !keeps_engine(each.engine); });
    Request& request = plan.request;
    request.is_part = true;
    request.layers.clear();
    for (const LayerId layer : plan.layers) {
        request.layers.push_back(name_of(layer));
    }
    const Strings command = std::exchange(request.command, {});
    request.engines.clear();
    request.units.clear();
    Strings binaries;
    for (const EnginePlan& each : plan.engines) {
        switch (each.choice.kind) {
        case EngineChoice::Kind::file:
            request.engines.push_back(each.choice.name);
            break;
        case EngineChoice::Kind::unit:
            request.units.push_back(each.choice.name);
            break;
        case EngineChoice::Kind::command:
            request.command = command;
            break;
        }
        for (const Need& need : each.engine.needs) {
            binaries.push_back(Binary{need.what[0], need.given}.text());
        }
    }
    std::erase_if(request.binaries, [&](auto& binary) { return !has(binaries, binary); });
    request.process = request.units.empty() ? "" : request.process;
    return plan;
}

} // namespace stackrig
