// A pod's securityContext and hostUsers, in the manifest that the engine file writes.
#include "engines/json_fields.hpp"
#include "engines/route_file.hpp"
#include "layers/layer.hpp"
#include "policies/containers/fragments.hpp"
#include "policies/export.hpp"

#include <algorithm>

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

} // namespace

RouteFormat pod_route_format() {
    return {"pod", {"file"}, read_pod_route};
}

} // namespace stackrig
