// The keys of Podman's containers.conf. The file's other keys stay.
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "host/overloaded.hpp"
#include "layers/capabilities.hpp"
#include "policies/document.hpp"
#include "policies/export.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// The key replaces the whole list, so dropping from it starts with the list in force.
Strings kept_capabilities(const Node& config, CapabilitySet dropped) {
    // Podman's own default, from containers.conf(5).
    Strings names{"CHOWN",   "DAC_OVERRIDE", "FOWNER",  "FSETID", "KILL",      "NET_BIND_SERVICE",
                  "SETFCAP", "SETGID",       "SETPCAP", "SETUID", "SYS_CHROOT"};
    const Node* containers = config.find("containers");
    if (const Node* own =
            containers == nullptr ? nullptr : containers->find("default_capabilities")) {
        names = own->strings();
    }
    std::erase_if(names, [&](const std::string& name) {
        return (capability_named(name).value_or(dropped) & dropped) != 0;
    });
    return names;
}

void edit_containers_conf(const Route& route, const std::vector<Rule>& rules,
                          const fs::path& folder, HostChange& change) {
    const std::string text = read_editable(route.file).value_or("");
    const Node config = parse_toml(text, route.file);
    const auto no_key = []() -> std::string {
        throw Error("containers.conf has no key for this layer");
    };
    Strings lines{"[containers]"};
    for (const Rule& rule : rules) {
        lines.push_back(std::visit(
            Overloaded{
                [&](const SeccompRule& r) {
                    const fs::path profile = folder / "containers-seccomp.json";
                    change.files.push_back({profile, oci_seccomp_profile(r)});
                    return "seccomp_profile = " + toml_quote(profile.string());
                },
                [](const AppArmorRule& r) { return "apparmor_profile = " + toml_quote(r.profile); },
                [](const UserNsRule& r) {
                    const std::string map =
                        fmt::format("0:{}:{}", r.range().outside, r.range().count);
                    return fmt::format(R"(userns = "auto:size={0},uidmapping={1},gidmapping={1}")",
                                       r.range().count, map);
                },
                [&](const CapDropRule& r) {
                    return "default_capabilities = " +
                           toml_list(kept_capabilities(config, r.dropped));
                },
                [](const PidsMaxRule& r) { return fmt::format("pids_limit = {}", r.max); },
                [&](const SELinuxRule&) { return no_key(); },
                [&](const NoNewPrivsRule&) { return no_key(); },
                [](const SettingsRule&) { return std::string(); },
            },
            rule));
    }
    change.files.push_back(
        {route.file, overlay_toml(text, route.file, join(lines, "\n")), join(lines, "\n")});
}

class ContainersConfRoute final : public RouteKind {
public:
    ContainersConfRoute()
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::seccomp_profile}}) {}

    [[nodiscard]] bool carries(LayerId layer) const override {
        // "label" only switches SELinux on or off, and no key sets no_new_privs.
        return layer != LayerId::selinux && layer != LayerId::no_new_privs;
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return check_map_is_shifted(placement);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_containers_conf(placed.front().route, rules_in(placed), host.folder, change);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return files_to_merge(host_change_for(placed, folder), folder);
    }
};

Route read_containers_conf_route(const Node& table, const Engine& /*engine*/) {
    const fs::path file = read_config_path(table);
    return {.name = file.filename(), .kind = std::make_shared<ContainersConfRoute>(), .file = file};
}

} // namespace

RouteFormat containers_conf_route_format() {
    return {"containers-conf", {"file"}, read_containers_conf_route};
}

} // namespace stackrig
