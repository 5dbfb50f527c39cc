#include "matrices/deployment.hpp"

#include "policies/export.hpp"
#include "runners/host_change.hpp"
#include "runners/unit_settings.hpp"

namespace stackrig {
namespace {

void add_route_files(const Stack& stack, const fs::path& folder, std::vector<FileContent>& files) {
    const Route& route = stack.front().route;
    const std::vector<Rule> rules = rules_on(stack, route.kind);
    switch (route.kind) {
    case Route::Kind::launch:
        files.push_back({folder / "drop-in.conf", drop_in_text("launch.service", {rules}),
                         "a drop-in for the service that launches the engine"});
        return;
    case Route::Kind::unit:
        files.push_back({folder / (route.unit + ".conf"), drop_in_text(route.unit, {rules}),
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
        {folder / "policy.toml", "format = 1\n", "for `stackrig check`"}};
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

} // namespace stackrig
