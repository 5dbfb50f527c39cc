// Flags that count only while daemon.json has certain settings, as a label needs selinux-enabled.
#include "engines/daemon_json.hpp"
#include "engines/engine_commands.hpp"
#include "engines/route_file.hpp"

#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

class DaemonFlagsRoute final : public RouteKind {
public:
    explicit DaemonFlagsRoute(std::shared_ptr<const RouteKind> flags)
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = flags->traits().home_of}),
          flags_(std::move(flags)) {}

    [[nodiscard]] bool carries(LayerId layer) const override { return flags_->carries(layer); }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return flags_->can_express(placement);
    }

    void add_options(const Placement& placement, const Stack& whole, const fs::path& folder,
                     Options& options) const override {
        flags_->add_options(placement, whole, folder, options);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_daemon_json(placed.front().route, {}, host, change);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& oci_spec) const override {
        // Other routes of the stack write files of these names too.
        const fs::path own = folder / placed.front().route.name;
        std::vector<FileContent> files = files_to_merge(host_change_for(placed, folder), folder);
        append(files, flags_->deployment_files(placed, folder, oci_spec));
        for (FileContent& file : files) {
            if (has(Strings{"flags.txt", placed.front().route.file.filename()},
                    file.path.filename().string())) {
                file.path = own.string() + "." + file.path.filename().string();
            }
        }
        return files;
    }

private:
    std::shared_ptr<const RouteKind> flags_;
};

Route read_daemon_flags_route(const Node& table, const Engine& engine) {
    const Node& settings = table.at("settings");
    const auto parsed = nlohmann::ordered_json::parse(settings.text(), nullptr, false);
    if (!parsed.is_object() || parsed.empty()) {
        settings.fail(R"('settings' is a JSON object with keys of daemon.json; write it as in )"
                      R"('{"selinux-enabled": true}')");
    }
    if (const Node* name = table.find("name"); name != nullptr && contains(name->text(), "/")) {
        name->fail("files are named after this route; take the / out");
    }
    return {.name = {},
            .kind =
                std::make_shared<DaemonFlagsRoute>(flags_route_format().read(table, engine).kind),
            .unit = read_unit(table.at("unit")),
            .file = read_config_path(table),
            .edit = parsed.dump()};
}

} // namespace

RouteFormat daemon_flags_route_format() {
    return {"daemon-flags", with(layer_names, {"unit", "file", "settings"}),
            read_daemon_flags_route};
}

} // namespace stackrig
