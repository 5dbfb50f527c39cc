#include "engines/json_fields.hpp"
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "layers/layer.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/import.hpp"
#include "policies/policy_file.hpp"
#include "policies/yaml_editor.hpp"

#include <algorithm>
#include <fmt/format.h>

// A pod's securityContext and hostUsers, in the manifest that the engine file writes.

namespace stackrig {
namespace {

class PodRoute final : public RouteKind {
public:
    PodRoute()
        : RouteKind({.runners = {Runner::option},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::options,
                     .home_of = {Origin::Form::seccomp_profile, Origin::Form::pod}}) {}

    // The limit is the kubelet's, with no field in the pod.
    [[nodiscard]] bool carries(LayerId layer) const override { return layer != LayerId::pids_max; }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return check_map_is_shifted(placement);
    }

    void edit_sandbox_files(const Stack& placed, std::vector<FileContent>& files) const override {
        const auto manifest = std::ranges::find_if(files, [&](const FileContent& file) {
            return file.path.filename() == placed.front().route.document;
        });
        const fs::path folder = manifest->path.parent_path();
        // The engine file links the sandbox's folder into the kubelet's directory, by this name.
        const std::string link =
            parse_json(manifest->content, manifest->path).root.at("metadata").at("name").text();
        Strings fields = users_fields(placed);
        std::vector<FileContent> profiles;
        for (const Placement& each : placed) {
            if (users_lines(each) || each.policy.layer() == LayerId::settings) {
                continue;
            }
            fields.push_back(pod_field(each.policy.rule, link + "/seccomp.json"));
            if (const auto* filter = std::get_if<SeccompRule>(&each.policy.rule)) {
                profiles.push_back({folder / "seccomp.json", oci_seccomp_profile(*filter)});
            }
        }
        manifest->content = with_json_fields(manifest->content, fields);
        append(files, profiles);
    }

    [[nodiscard]] Strings describe(const Placement& placement) const override {
        const Policy& policy = placement.policy;
        return {"set in DIR/" + placement.route.document + ": " +
                layer(policy.layer()).describe(policy.rule)};
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return {{folder / "security-context.yaml", pod_fragment(rules_in(placed)),
                 "fields to merge into the pod; a profile goes on each node first"}};
    }
};

Route read_pod_route(const Node& table, const Engine& engine) {
    const Node& file = table.at("file");
    if (!engine.files.contains(file.text())) {
        file.fail("there is no manifest '" + file.text() + "' to edit; add it to [files], as JSON");
    }
    return {.name = {}, .kind = std::make_shared<PodRoute>(), .document = file.text()};
}

class KubeletRoute final : public RouteKind {
public:
    KubeletRoute()
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = {}}) {}

    // seccompDefault takes no profile, and no other key bears on a layer.
    [[nodiscard]] bool carries(LayerId layer) const override { return layer == LayerId::pids_max; }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        const Route& route = placed.front().route;
        const auto text = read_editable(route.file);
        const Strings command =
            host.services.is_available() ? host.services.command_line(route.unit) : Strings{};
        if (std::ranges::any_of(command, [](const std::string& word) {
                return word.starts_with("--pod-max-pids");
            })) {
            change.allowed = because(route.unit + " has the flag --pod-max-pids, which overrides " +
                                     route.file.string() + "; move the setting into the file");
        }
        std::vector<Node> documents;
        if (text) {
            documents = parse_yaml(plain_text({route.file, *text}), route.file);
        }
        if (documents.size() != 1 || !documents.front().is_table()) {
            change.allowed = because(route.file.string() + " is no configuration of the kubelet's; "
                                                           "give its path in the engine file");
        }
        const std::uint64_t max = std::get<PidsMaxRule>(placed.front().policy.rule).max;
        YamlEditor editor(change.allowed ? plain_text({route.file, *text}) : "kind: none",
                          route.file);
        if (trim(editor.text()).starts_with('{')) {
            editor = {with_json_fields(editor.text(), {fmt::format("/podPidsLimit={}", max)}),
                      route.file};
        }
        editor.set([](const std::vector<Node>& all) { return all.data(); }, "podPidsLimit",
                   std::to_string(max));
        change.files.push_back({route.file, editor.text(), fmt::format("podPidsLimit: {}", max)});
        add_once(change.restarts, route.unit);
        change.edits_daemon_config = true;
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return {{folder / "kubelet.yaml",
                 fmt::format("podPidsLimit: {}\n",
                             std::get<PidsMaxRule>(placed.front().policy.rule).max),
                 "a key for " + placed.front().route.file.string() + ", on each node"}};
    }
};

Route read_kubelet_route(const Node& table, const Engine& /*engine*/) {
    return {.name = {},
            .kind = std::make_shared<KubeletRoute>(),
            .unit = read_unit(table.at("unit")),
            .file = read_config_path(table)};
}

} // namespace

RouteFormat pod_route_format() {
    return {"pod", {"file"}, read_pod_route};
}

RouteFormat kubelet_route_format() {
    return {"kubelet", {"unit", "file"}, read_kubelet_route};
}

} // namespace stackrig
