#include "matrices/dry_run.hpp"

#include "engines/needs.hpp"
#include "layers/layer.hpp"
#include "matrices/trials/sandbox.hpp"
#include "runners/unit_settings.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Strings commands_of(const Plan& plan, const Engine& engine, const Stack& stack) {
    const Values values{{"id", {"ID"}},
                        {"dir", {"DIR"}},
                        {"rootfs", {plan.request.rootfs.empty() ? "ROOTFS" : plan.request.rootfs}},
                        {"image", {plan.request.image.empty() ? "IMAGE" : plan.request.image}},
                        {"archive", {"ARCHIVE"}},
                        {"script", {"SCRIPT"}},
                        {"workload", {"/bin/sh", "-c", "SCRIPT"}}};
    std::vector<Strings> commands;
    if (stack.empty() && engine.image) {
        commands = {expand(engine.image->exists, values), expand(engine.image->import, values)};
    }
    commands.push_back(expand(engine.prepare, values));
    commands.push_back(engine.shape == Engine::Shape::service
                           ? Strings{"/bin/sh", "-c", plan.request.workload}
                           : launch_words(engine, options_for(stack, "DIR"), values));
    for (const Template& words : {engine.ready, engine.exec, engine.stop}) {
        commands.push_back(expand(words, values));
    }
    if (stack.empty()) {
        commands.push_back(expand(engine.cleanup, values));
        commands.push_back(expand(engine.image ? engine.image->remove : Template{}, values));
    }
    Strings lines;
    for (const Strings& words : commands) {
        if (!words.empty()) {
            lines.push_back("run " + shell_line(words));
        }
    }
    return lines;
}

Strings steps_of(const Plan& plan, const Engine& engine, const Placement& placement) {
    const auto& [policy, route, runner] = placement;
    const Layer& own = layer(policy.layer());
    if (const auto lack = own.host_lacks() ? own.host_lacks() : runner_lacks(placement)) {
        return {"skip: " + *lack};
    }
    Strings steps;
    if (const LsmSource* source = source_of(policy.rule)) {
        steps.push_back("load " + source->name + " until the run ends, unless it is loaded");
    }
    if (route.host_wide()) {
        if (!plan.settings.allow_restart) {
            steps.emplace_back("only with --allow-restart:");
        }
        const HostChange change = host_change_for({placement}, "DIR");
        if (change.refusal) {
            return {"refuse: " + *change.refusal};
        }
        append(steps, describe(change));
    } else if (route.kind == Route::Kind::oci) {
        steps.push_back("set in DIR/config.json: " + own.describe(policy.rule));
    } else if (runner == Runner::systemd) {
        steps.push_back("in a transient unit: " +
                        join(split(drop_in_text("ID.service", {policy.rule}), "\n"), " "));
    } else if (runner == Runner::direct) {
        steps.push_back("between fork and exec: " + own.describe(policy.rule));
    }
    append(steps, commands_of(plan, engine, {placement}));
    if (route.host_wide()) {
        steps.emplace_back("put the files back, and repeat the reload and restarts");
    }
    return steps;
}

} // namespace

std::string describe_plan(const Plan& plan) {
    std::string text = "A dry run: nothing is changed. On each route, the rig stops at the first "
                       "policy that decides.\n";
    const auto add = [&](const std::string& heading, const Strings& steps) {
        text += fmt::format("\n{}\n  {}\n", heading, join(steps, "\n  "));
    };
    for (const auto& [engine, launcher, cells] : plan.engines) {
        if (const auto need = unmet_need(engine)) {
            add(engine.name, {"skip: " + *need});
            continue;
        }
        Strings baseline;
        for (const std::string& unit : stopped_services(engine)) {
            baseline.push_back("with --allow-restart, start " + unit + " until the run ends");
        }
        append(baseline, commands_of(plan, engine, {}));
        add(engine.name + ": baseline", baseline);
        for (const CellPlan& cell : cells) {
            for (const Ladder& ladder : cell.ladders) {
                for (const Placement& each : ladder) {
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
