// The keys of Podman's containers.conf. The file's other keys stay.
#include "engines/engine_commands.hpp"
#include "engines/route_file.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

struct ConfigFile {
    fs::path path;
    std::string text;
    Node root;

    [[nodiscard]] const Node* find(const std::string& key) const {
        const Node* containers = root.find("containers");
        return containers == nullptr ? nullptr : containers->find(key);
    }
};

/// The file and then its drop-ins, each of which overrides those before it.
std::vector<ConfigFile> read_config_files(const fs::path& file) {
    std::vector<ConfigFile> files;
    const auto add = [&](const fs::path& path, const std::string& text) {
        files.push_back({path, text, parse_toml(text, path)});
    };
    add(file, read_editable(file).value_or(""));
    for (const fs::path& drop_in : list_directory(file.string() + ".d")) {
        if (drop_in.native().ends_with(".conf") && fs::is_regular_file(drop_in)) {
            add(drop_in, read_input(drop_in));
        }
    }
    return files;
}

/// The key replaces the whole list, so dropping from it starts with the list in force.
Strings kept_capabilities(const std::vector<ConfigFile>& files, CapabilitySet dropped) {
    // Podman's own default, from containers.conf(5).
    Strings names{"CHOWN",   "DAC_OVERRIDE", "FOWNER",  "FSETID", "KILL",      "NET_BIND_SERVICE",
                  "SETFCAP", "SETGID",       "SETPCAP", "SETUID", "SYS_CHROOT"};
    // An item {append = true} holds for the later files too.
    bool appends = false;
    for (const ConfigFile& file : files) {
        const Node* list = file.find("default_capabilities");
        if (list == nullptr) {
            continue;
        }
        Strings listed;
        for (const Node& item : list->list()) {
            if (item.is_table()) {
                appends = item.flag_at("append");
            } else {
                listed.push_back(item.text());
            }
        }
        names = appends ? with(names, listed) : listed;
    }
    std::erase_if(names, [&](const std::string& name) {
        return (capability_named(name).value_or(dropped) & dropped) != 0;
    });
    return names;
}

/// A key of [containers], and its value as TOML.
using ConfigKey = std::pair<std::string, std::string>;

/// Sets the keys in the main file, and again in each drop-in that would override one.
void set_config_keys(const std::vector<ConfigFile>& files, const std::vector<ConfigKey>& keys,
                     HostChange& change) {
    for (const ConfigFile& file : files) {
        const bool is_main = &file == &files.front();
        Strings lines{"[containers]"};
        for (const auto& [key, value] : keys) {
            if (!key.empty() && (is_main || file.find(key) != nullptr)) {
                lines.push_back(fmt::format("{} = {}", key, value));
            }
        }
        if (is_main || (lines.size() > 1 && read_editable(file.path))) {
            const std::string added = join(lines, "\n");
            change.files.push_back({file.path, overlay_toml(file.text, file.path, added), added});
        }
    }
}

void edit_containers_conf(const Stack& placed, const fs::path& folder, HostChange& change) {
    const std::vector<ConfigFile> files = read_config_files(placed.front().route.file);
    const auto no_key = []() -> ConfigKey {
        throw Error("containers.conf has no key for this layer");
    };
    std::vector<ConfigKey> keys;
    for (const Placement& placement : placed) {
        if (const auto lines = users_lines(placement)) {
            for (const std::string& line : *lines) {
                keys.emplace_back(line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
            }
            continue;
        }
        keys.push_back(std::visit(
            Overloaded{
                [&](const SeccompRule& r) -> ConfigKey {
                    const fs::path profile = folder / "containers-seccomp.json";
                    change.files.push_back({profile, oci_seccomp_profile(r)});
                    return {"seccomp_profile", toml_quote(profile.string())};
                },
                [](const AppArmorRule& r) -> ConfigKey {
                    return {"apparmor_profile", toml_quote(r.profile)};
                },
                [](const UserNsRule& r) -> ConfigKey {
                    const std::string map =
                        fmt::format("0:{}:{}", r.range().outside, r.range().count);
                    return {"userns",
                            fmt::format(R"("auto:size={0},uidmapping={1},gidmapping={1}")",
                                        r.range().count, map)};
                },
                [&](const CapDropRule& r) -> ConfigKey {
                    return {"default_capabilities", toml_list(kept_capabilities(files, r.dropped))};
                },
                [](const PidsMaxRule& r) -> ConfigKey {
                    return {"pids_limit", std::to_string(r.max)};
                },
                [&](const SELinuxRule&) { return no_key(); },
                [&](const NoNewPrivsRule&) { return no_key(); },
                [](const SettingsRule&) { return ConfigKey(); },
            },
            placement.policy.rule));
    }
    set_config_keys(files, keys, change);
}

class ContainersConfRoute final : public RouteKind {
public:
    ContainersConfRoute()
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::seccomp_profile, Origin::Form::containers_conf}}) {}

    [[nodiscard]] bool carries(LayerId layer) const override {
        // "label" only switches SELinux on or off, and no key sets no_new_privs.
        return layer != LayerId::selinux && layer != LayerId::no_new_privs;
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return check_map_is_shifted(placement);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_containers_conf(placed, host.folder, change);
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
