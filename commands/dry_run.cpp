#include "commands/dry_run.hpp"

#include "engines/binaries.hpp"
#include "engines/engine_commands.hpp"
#include "engines/needs.hpp"
#include "layers/layer.hpp"
#include "runners/placement.hpp"
#include "trials/sandbox.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Strings commands_of(const Plan& plan, const Engine& engine, const Stack& stack) {
    const Request& request = plan.request;
    Values values{{"rootfs", {request.rootfs.empty() ? "ROOTFS" : request.rootfs}},
                  {"image", {request.image.empty() ? "IMAGE" : request.image}},
                  {"archive", {"ARCHIVE"}},
                  {"script", {"SCRIPT"}},
                  {"workload", {"/bin/sh", "-c", "SCRIPT"}}};
    for (const std::string& name : sandbox_placeholders) {
        values.try_emplace(name, Strings{upper_case(name)});
    }
    values = engine_values(engine, values);

    Strings lines;
    const auto add = [&](const Step& step) {
        // Secrets, and what calls would keep, are shown by their names.
        for (const std::string& name : placeholders_in(join(words_of(step), " "))) {
            values.try_emplace(name, Strings{upper_case(name)});
        }
        if (!words_of(step).empty()) {
            lines.push_back((std::holds_alternative<HttpStep>(step) ? "call " : "run ") +
                            line_for(step, values));
        }
    };
    if (stack.empty() && engine.image) {
        add(engine.image->exists);
        add(engine.image->import);
    }
    if (engine.shape == Engine::Shape::service) {
        lines.push_back("run " + shell_line({"/bin/sh", "-c", request.workload}));
    }
    for (const Step& step : engine.steps()) {
        if (words_of(step) == engine.launch()) {
            lines.push_back("run " +
                            shell_line(launch_words(engine, options_for(stack, "DIR"), values)));
        } else {
            add(step);
        }
    }
    if (stack.empty()) {
        add(engine.cleanup);
        add(engine.image ? engine.image->remove : Template{});
    }
    return lines;
}

Strings steps_of(const Plan& plan, const Engine& engine, const Placement& placement) {
    const auto& [policy, route, runner] = placement;
    const Layer& own = layer(policy.layer());
    if (const auto supported =
            own.host_supports() ? runner_supports(placement) : own.host_supports();
        !supported) {
        return {"skip: " + supported.error()};
    }
    Strings steps;
    if (const LsmSource* source = source_of(policy.rule)) {
        steps.push_back("load " + source->name + " until the run ends, unless it is loaded");
    }
    if (route.host_wide()) {
        if (!plan.options.allow_restart) {
            steps.emplace_back("only with --allow-restart:");
        }
        const HostChange change = host_change_for({placement}, "DIR");
        if (!change.allowed) {
            return {"refuse: " + change.allowed.error()};
        }
        append(steps, describe(change));
    }
    append(steps, route.kind->describe(placement));
    append(steps, commands_of(plan, engine, {placement}));
    if (route.host_wide()) {
        steps.emplace_back("put the files back, and repeat the reload and restarts");
    }
    return steps;
}

} // namespace

std::string describe_plan(const Plan& plan) {
    std::string text =
        "A dry run: nothing is changed. On each route, the rig stops at the first "
        "policy that decides. Where none works, it takes the same steps with milder ones, and with "
        "--stacks it takes them for several layers at once.\n";
    const auto add = [&](const std::string& heading, const Strings& steps) {
        text += fmt::format("\n{}\n  {}\n", heading, join(steps, "\n  "));
    };
    for (const EnginePlan& planned : plan.engines) {
        const Engine& engine = planned.engine;
        if (const auto met = check_needs(engine); !met) {
            add(engine.name, {"skip: " + met.error()});
            continue;
        }
        Strings baseline = mapped(stopped_services(engine), [&](const std::string& unit) {
            return "with --allow-restart, start " + unit + " until the run ends";
        });
        append(baseline, commands_of(plan, engine, {}));
        add(engine.name + ": baseline", baseline);
        for (const CellPlan& cell : planned.cells) {
            for (const Candidates& candidates : cell.routes) {
                for (const Placement& each : candidates) {
                    add(fmt::format("{}: {} '{}' on {} ({})", engine.name, name_of(cell.layer),
                                    each.policy.name, each.route.name, name_of(each.runner)),
                        steps_of(plan, engine, each));
                }
            }
        }
    }
    return printable(text);
}

} // namespace stackrig
