// The keys of Docker's daemon.json. The file's other keys stay.
#include "engines/daemon_json.hpp"
#include "engines/route_file.hpp"

namespace stackrig {
namespace {

class DaemonJsonRoute final : public RouteKind {
public:
    DaemonJsonRoute()
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::seccomp_profile, Origin::Form::daemon_json}}) {}

    [[nodiscard]] bool carries(LayerId layer) const override {
        // "selinux-enabled" takes no domain. That goes in a flag, on a daemon-flags route.
        return layer == LayerId::seccomp || layer == LayerId::user_ns ||
               layer == LayerId::no_new_privs;
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return check_map_is_shifted(placement);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_daemon_json(placed.front().route, rules_in(placed), host, change);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return files_to_merge(host_change_for(placed, folder), folder);
    }
};

Route read_daemon_json_route(const Node& table, const Engine& /*engine*/) {
    const std::string unit = read_unit(table.at("unit"));
    const fs::path file = read_config_path(table);
    return {.name = file.filename(),
            .kind = std::make_shared<DaemonJsonRoute>(),
            .unit = unit,
            .file = file};
}

} // namespace

RouteFormat daemon_json_route_format() {
    return {"daemon-json", {"unit", "file"}, read_daemon_json_route};
}

} // namespace stackrig
