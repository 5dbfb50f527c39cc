#include "commands/doctor.hpp"

#include "engines/engine_file.hpp"
#include "engines/needs.hpp"
#include "engines/rootfs.hpp"
#include "host/files.hpp"
#include "host/systemd.hpp"
#include "lab/image.hpp"
#include "layers/layer.hpp"
#include "matrices/host_record.hpp"
#include "matrices/matrix_file.hpp"
#include "policies/load.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

Row finding(const std::string& name, const Expected<>& present, const std::string& otherwise = "") {
    return {name, present ? "yes" : "no", present ? otherwise : present.error()};
}

Row layer_finding(LayerId id) {
    if (const auto supported = layer(id).host_supports(); !supported) {
        return finding(name_of(id), because(supported.error() + "; use --lab"));
    }
    if (id == LayerId::apparmor && !find_program("apparmor_parser")) {
        return finding(name_of(id),
                       because("profiles cannot be loaded; install the package apparmor"));
    }
    if (id == LayerId::selinux && !find_program("semodule")) {
        return finding(name_of(id),
                       because("modules cannot be loaded; install the package policycoreutils"));
    }
    const bool restricted =
        trim(read_file("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").value_or("")) ==
        "1";
    return finding(name_of(id), {},
                   id == LayerId::user_ns && restricted
                       ? "kernel.apparmor_restrict_unprivileged_userns is on, as in Ubuntu 24.04: "
                         "an engine without CAP_SYS_ADMIN gets no power in a namespace that it "
                         "makes, unless its profile has a `userns` rule. That can break it under "
                         "cap-drop here and not elsewhere"
                       : "");
}

} // namespace

std::vector<Section> examine_host() {
    const HostRecord host = describe_host();
    const std::size_t owed = unfinished_steps();
    Section general{
        fmt::format("{}: {}, Linux {}, cgroups {}", host.name, host.os, host.kernel, host.cgroups),
        {finding("root", require(geteuid() == 0, "`run` needs root; use sudo")),
         finding("clean journal",
                 require(owed == 0, "a run is under way, or was cut off; if so, run "
                                    "`stackrig restore`")),
         finding("root file system", can_make_rootfs()),
         finding("lab", can_run_lab(), "--lab measures all seven layers")}};
    Section layers{"Layers", {}};
    for (const LayerId id : all_layers) {
        layers.rows.push_back(layer_finding(id));
    }
    const auto systemd = require(Systemd::is_running(), "systemd does not run here; use --lab");
    const Section runners{"Runners",
                          {finding("option", {}), finding("direct", {}),
                           finding("systemd", systemd, "drop-ins need --allow-restart"),
                           finding("daemon", systemd, "it needs --allow-restart")}};
    Section engines{"Engines", {}};
    for (const std::string& name : shipped_names("engines")) {
        engines.rows.push_back(finding(name, check_needs(load_engine(name))));
    }
    return {general, layers, runners, engines};
}

std::vector<Section> list_shipped() {
    std::vector<Section> sections{{"Engines (--engine), and their routes (--route)", {}}};
    for (const std::string& name : shipped_names("engines")) {
        const Engine engine = load_engine(name);
        Strings routes;
        for (const Route& route : engine.routes) {
            routes.push_back(route.name);
        }
        std::string text = engine.summary + ". Routes: " + join(routes, ", ");
        text += engine.setups.empty() ? "" : ". Set-ups: @" + join(engine.setups, ", @");
        text += engine.engine_only.empty() ? "" : ". Engine-only: " + engine.engine_only;
        sections[0].rows.push_back({name, "", text});
    }
    for (const std::string& name : shipped_names("policies")) {
        Section& section = sections.emplace_back(Section{"--policy " + name, {}});
        for (const Policy& policy : load_policies({name}).policies) {
            section.rows.push_back({name_of(policy.layer()), policy.name,
                                    layer(policy.layer()).describe(policy.rule)});
        }
    }
    Section& matrices = sections.emplace_back(Section{"Matrices", {}});
    for (const std::string& name : shipped_names("matrices")) {
        matrices.rows.push_back({name, "", matrix_summary(name)});
    }
    sections.push_back(
        {"Names",
         {{"--layer", "", join(layer_names, ", ")}, {"--runner", "", join(runner_names, ", ")}}});
    return sections;
}

} // namespace stackrig
