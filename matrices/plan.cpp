#include "matrices/plan.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "engines/needs.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "layers/layer.hpp"
#include "runners/unit_settings.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

void require_names(const char* kind, const Strings& given, const Strings& valid) {
    for (const std::string& name : given) {
        if (!has(valid, name)) {
            throw InputError(fmt::format("--{}: {}", kind, unknown_name(kind, name, valid)));
        }
    }
}

/// --route [LAYER=]NAME
struct RouteChoice {
    std::string layer;
    std::string name;

    explicit RouteChoice(const std::string& text) {
        const auto equals = text.find('=');
        layer = equals == std::string::npos ? "" : text.substr(0, equals);
        name = text.substr(equals + 1);
    }
};

/// systemd where it runs, unless the policy is a seccomp profile that it cannot express.
Runner usual_launcher(const Plan& plan) {
    const bool beyond_systemd = std::ranges::any_of(plan.policies, [](const Policy& policy) {
        const auto* rule = std::get_if<SeccompRule>(&policy.rule);
        return rule != nullptr && rule->profile && !unit_can_express(policy.rule);
    });
    return beyond_systemd ? Runner::direct : default_launcher();
}

CellPlan plan_cell(const Plan& plan, const Engine& engine, LayerId layer) {
    CellPlan cell{.layer = layer, .routes = {}, .untried_routes = {}, .untried_policies = {}};
    for (const Route& route : engine.routes) {
        if (!carries(route, layer)) {
            continue;
        }
        const std::vector<Runner> runners = chosen_runners(plan, route);
        if (runners.empty() || !route_is_chosen(plan.request, layer, route)) {
            cell.untried_routes.push_back(route.name);
            continue;
        }
        for (const Runner runner : runners) {
            Candidates candidates;
            for (const Policy& policy : plan.policies) {
                const Placement placement{policy, route, runner};
                if (policy.layer() != layer) {
                    continue;
                }
                if (const auto possible = can_express(placement); !possible) {
                    cell.untried_policies.push_back(
                        fmt::format("{}: {} ({})", route.name, policy.name, possible.error()));
                } else {
                    candidates.push_back(placement);
                }
            }
            if (candidates.empty()) {
                add_once(cell.untried_routes, route.name);
            } else {
                cell.routes.push_back(candidates);
            }
        }
    }
    return cell;
}

std::vector<Engine> load_engines(const Request& request) {
    std::vector<Engine> engines;
    std::ranges::transform(request.engines, std::back_inserter(engines), load_engine);
    for (const std::string& unit : request.units) {
        engines.push_back(service_engine(unit, request.process));
    }
    if (!request.command.empty()) {
        engines.push_back(command_engine(request.command));
    }
    Strings routes;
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
        std::ranges::transform(engine.routes, std::back_inserter(routes), &Route::name);
    }
    for (const std::string& text : request.routes) {
        const RouteChoice choice(text);
        require_names("layer", choice.layer.empty() ? Strings{} : Strings{choice.layer},
                      layer_names);

        require_names("route", request.is_part ? Strings{} : Strings{choice.name}, routes);
    }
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

Milliseconds from_seconds(double seconds) {
    return std::chrono::ceil<Milliseconds>(std::chrono::duration<double>(seconds));
}

Workload chosen_workload(const Request& request) {
    if (request.load.empty()) {
        if (request.count != Request{}.count) {
            throw InputError("--count repeats one of the study's workloads; give --load too");
        }
        return {.command = request.workload, .expected = request.expect_output};
    }
    require_names("load", {request.load}, load_names);
    if (!request.workload.empty() || !request.expect_output.empty() || !request.command.empty()) {
        throw InputError("--load is the workload; leave out --workload, --expect-output and --");
    }
    const auto load =
        static_cast<Load>(std::ranges::find(load_names, request.load) - load_names.begin());
    if (load == Load::heavy && request.rootfs.empty() && request.image.empty()) {
        throw InputError("--load heavy needs a root with Python, pandas and numpy; give --rootfs "
                         "DIR, which `mmdebstrap --variant=essential --include=python3-pandas "
                         "trixie DIR` makes");
    }
    return workload_for(load, request.count);
}

TrialOptions options_from(const Request& request) {
    if (request.units.empty() && !request.process.empty()) {
        throw InputError("--process names the children of a service; give --unit too");
    }
    if (!request.command.empty() && request.engines.empty() && request.units.empty() &&
        !request.workload.empty()) {
        throw InputError("the command after -- is its own workload; leave --workload out");
    }
    if (!request.rootfs.empty() && !is_present(fs::path(request.rootfs) / "bin/sh") &&
        !is_present(fs::path(request.rootfs) / "usr/bin/sh")) {
        throw InputError("--rootfs " + request.rootfs +
                         ": it has no bin/sh; name a folder that holds a root file system");
    }
    TrialOptions options;
    options.workload = chosen_workload(request);
    options.fewer_restarts = request.fewer_restarts;
    if (request.timeout > 0) {
        options.timeout = from_seconds(request.timeout);
    }
    options.rootfs = request.rootfs;
    options.image = request.image;
    options.allow_restart = request.allow_restart || in_lab();
    options.repeat = request.repeat;
    options.cause_time = from_seconds(request.cause_time);
    return options;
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

Runner launcher_for(const Request& request, const Engine& engine) {
    const bool only_direct = has(request.runners, "direct") && !has(request.runners, "systemd");
    return only_direct || !engine.has_launch_route() ? Runner::direct : default_launcher();
}

} // namespace

bool route_is_chosen(const Request& request, LayerId layer, const Route& route) {
    Strings for_layer;
    Strings for_all;
    for (const std::string& text : request.routes) {
        const RouteChoice choice(text);
        if (choice.layer.empty() || choice.layer == name_of(layer)) {
            (choice.layer.empty() ? for_all : for_layer).push_back(choice.name);
        }
    }
    const Strings& chosen = for_layer.empty() ? for_all : for_layer;
    return chosen.empty() || has(chosen, route.name);
}

std::vector<Runner> chosen_runners(const Plan& plan, const Route& route) {
    std::vector<Runner> runners = runners_for(route);
    if (plan.request.runners.empty()) {
        return route.wraps_launch() ? std::vector{usual_launcher(plan)} : runners;
    }
    std::erase_if(runners,
                  [&](Runner runner) { return !has(plan.request.runners, name_of(runner)); });
    return runners;
}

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

Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine) {
    std::erase_if(plan.layers, std::not_fn(keeps_layer));
    std::erase_if(plan.engines, [&](const EnginePlan& each) { return !keeps_engine(each.engine); });
    Strings arguments;
    Strings binaries;
    for (const EnginePlan& each : plan.engines) {
        append(arguments, each.engine.arguments);
        for (const Need& need : each.engine.needs) {
            binaries.push_back(need.what[0] + "=" + need.given.string());
        }
    }
    Request& request = plan.request;
    request.is_part = true;
    request.layers.clear();
    for (const LayerId layer : plan.layers) {
        request.layers.push_back(name_of(layer));
    }
    std::erase_if(request.engines, [&](auto& name) { return !has(arguments, "--engine=" + name); });
    std::erase_if(request.units, [&](auto& name) { return !has(arguments, "--unit=" + name); });
    std::erase_if(request.binaries, [&](auto& binary) { return !has(binaries, binary); });
    request.process = request.units.empty() ? "" : request.process;
    request.command = has(arguments, "--") ? request.command : Strings{};
    return plan;
}

Strings engine_names(const Plan& plan) {
    Strings names;
    for (const EnginePlan& each : plan.engines) {
        names.push_back(each.engine.name);
    }
    return names;
}

void check_editable(const Plan& plan) {
    for (const EnginePlan& each : plan.engines) {
        if (!plan.options.allow_restart || !each.engine.has_host_wide_route() ||
            !check_needs(each.engine)) {
            continue;
        }
        for (const CellPlan& cell : each.cells) {
            for (const Candidates& candidates : cell.routes) {
                if (candidates[0].runner == Runner::daemon && runner_supports(candidates[0])) {
                    host_change_for({candidates[0]}, state_directory());
                }
            }
        }
    }
}

} // namespace stackrig
