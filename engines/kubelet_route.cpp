// The kubelet's configuration file. Its other keys stay.
#include "engines/json_fields.hpp"
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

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
        // JSON is YAML too.
        change.files.push_back({route.file,
                                with_json_fields(change.allowed ? json_of(documents.front()) : "{}",
                                                 {fmt::format("/podPidsLimit={}", max)}),
                                fmt::format("podPidsLimit: {}", max)});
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

RouteFormat kubelet_route_format() {
    return {"kubelet", {"unit", "file"}, read_kubelet_route};
}

} // namespace stackrig
