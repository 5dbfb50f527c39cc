#include "runners/deployment.hpp"

#include "host/error.hpp"
#include "policies/export.hpp"
#include "policies/load.hpp"
#include "runners/host_change.hpp"
#include "runners/unit_settings.hpp"

#include <algorithm>

namespace stackrig {
namespace {

const std::string policy_name = "policy.toml";

/// Empty if the route takes none.
std::string drop_in_name(const Route& route) {
    if (route.kind == Route::Kind::launch) {
        return "drop-in.conf";
    }
    return route.kind == Route::Kind::unit ? route.unit + ".conf" : "";
}

/// A policy file names no routes.
std::string route_flags(const Stack& stack) {
    Strings routes;
    Strings flags;
    for (const Placement& each : stack) {
        add_once(routes, each.route.name);
        append(flags, {"--route", name_of(each.policy.layer()) + "=" + each.route.name});
    }
    return shell_line(routes.size() == 1 ? Strings{"--route", routes[0]} : flags);
}

void add_route_files(const Stack& stack, const fs::path& folder, std::vector<FileContent>& files) {
    const Route& route = stack.front().route;
    const std::vector<Rule> rules = rules_on(stack, route.kind);
    switch (route.kind) {
    case Route::Kind::launch: {
        const bool tried = std::ranges::count(stack, Runner::direct, &Placement::runner) == 0;
        files.push_back(
            {folder / drop_in_name(route), drop_in_text("launch.service", {rules}),
             std::string("a drop-in for the service that launches the engine") +
                 (tried ? ""
                        : ". Its layers were applied directly, so `check` it where systemd runs")});
        return;
    }
    case Route::Kind::unit:
        files.push_back({folder / drop_in_name(route), drop_in_text(route.unit, {rules}),
                         "a drop-in for " + route.unit});
        return;
    case Route::Kind::oci:
        files.push_back({folder / "config-fields.json", oci_fields(rules),
                         "fields to merge into the bundle's config.json"});
        return;
    case Route::Kind::flags: {
        const Options options = options_for(stack, folder);
        append(files, options.files);
        const std::string before =
            options.prefix.empty() ? "" : shell_line(options.prefix) + " ENGINE ";
        files.push_back({folder / "flags.txt", before + shell_line(options.flags) + "\n",
                         "flags for each sandbox"});
        return;
    }
    case Route::Kind::daemon_json:
    case Route::Kind::containers_conf:
        break;
    }
    for (const FileContent& file : host_change_for(stack, folder).files) {
        files.push_back(file.summary.empty()
                            ? file
                            : FileContent{folder / file.path.filename(), file.summary + "\n",
                                          "to merge into " + file.path.string()});
    }
}

} // namespace

std::vector<FileContent> deployment_files(const Stack& stack, const fs::path& folder) {
    std::vector<FileContent> files{
        {folder / policy_name, "format = 1\n", "for `stackrig check " + route_flags(stack) + "`"}};
    std::map<std::string, Stack> by_route;
    for (const Placement& placement : stack) {
        const Rule& rule = placement.policy.rule;
        by_route[placement.route.name].push_back(placement);
        files[0].content += "\n" + policy_table(rule);
        if (const LsmSource* source = source_of(rule)) {
            files.push_back(
                {folder / source->name, source->text, "to load before the engine starts"});
        }
        if (const auto* seccomp = std::get_if<SeccompRule>(&rule);
            seccomp != nullptr && placement.route.kind != Route::Kind::flags) {
            files.push_back({folder / "seccomp.json", oci_seccomp_profile(*seccomp),
                             "the filter, as an OCI profile"});
        }
    }
    for (const auto& [name, placements] : by_route) {
        add_route_files(placements, folder, files);
    }
    return files;
}

Stack as_written(Stack stack, const fs::path& folder) {
    const auto read_back = [&](const std::string& file, LayerId id) {
        const std::vector<Policy> policies = load_policies({folder / file}).policies;
        const auto found = std::ranges::find(policies, id, &Policy::layer);
        if (found == policies.end()) {
            throw Error((folder / file).string() + " does not read back with its " + name_of(id));
        }
        return *found;
    };
    for (auto& [policy, route, runner] : stack) {
        policy.rule = read_back(policy_name, policy.layer()).rule;
        policy.origin = {};
        if (runner == Runner::systemd) {
            policy.origin.lines = read_back(drop_in_name(route), policy.layer()).origin.lines;
        }
    }
    std::ranges::sort(stack, {}, [](const Placement& each) { return each.policy.layer(); });
    return stack;
}

} // namespace stackrig
