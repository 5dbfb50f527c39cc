#include "commands/lab.hpp"
#include "commands/output.hpp"
#include "commands/subcommand.hpp"
#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "engines/rootfs.hpp"
#include "host/error.hpp"
#include "host/event_log.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/journal.hpp"
#include "host/systemd.hpp"
#include "lab/image.hpp"
#include "lab/vm.hpp"
#include "layers/layer.hpp"
#include "matrices/matrix_file.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"
#include "reports/listing.hpp"
#include "runners/placement.hpp"
#include "trials/rig.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace stackrig {
namespace {

Row doctor_row(const std::string& name, const Expected<>& present,
               const std::string& otherwise = "") {
    return {name, present ? "yes" : "no", present ? otherwise : present.error()};
}

Row layer_row(LayerId id) {
    if (const auto supported = layer(id).host_supports(); !supported) {
        return doctor_row(name_of(id), because(supported.error() + "; " + use_lab()));
    }
    if (id == LayerId::apparmor && !find_program("apparmor_parser")) {
        return doctor_row(name_of(id),
                          because("profiles cannot be loaded; install the package apparmor"));
    }
    if (id == LayerId::selinux && !find_program("semodule")) {
        return doctor_row(name_of(id),
                          because("modules cannot be loaded; install the package policycoreutils"));
    }
    const bool restricted =
        read_setting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1";
    return doctor_row(
        name_of(id), {},
        id == LayerId::user_ns && restricted
            ? "kernel.apparmor_restrict_unprivileged_userns is on, as in Ubuntu 24.04: "
              "an engine without CAP_SYS_ADMIN gets no power in a namespace that it "
              "makes, unless its profile has a `userns` rule. That can break it under "
              "cap-drop here and not elsewhere"
            : "");
}

std::vector<Section> examine_host() {
    const HostRecord host = describe_host();
    const std::size_t owed = unfinished_steps();
    Section general{
        fmt::format("{}: {}, Linux {}, cgroups {}", host.name, host.os, host.kernel, host.cgroups),
        {doctor_row("root", require(geteuid() == 0, "`run` needs root; use sudo")),
         doctor_row("clean journal",
                    require(owed == 0, "a run is under way, or was cut off; if so, run "
                                       "`stackrig restore`")),
         doctor_row("process events",
                    geteuid() == 0 ? watch_host() : because("they need root; use sudo")),
         doctor_row("root file system", can_make_rootfs())}};
    if (!in_lab()) {
        general.rows.push_back(doctor_row("lab", can_run_lab(), "--lab measures all seven layers"));
    }
    Section layers{"Layers", {}};
    for (const LayerId id : all_layers) {
        layers.rows.push_back(layer_row(id));
    }
    const auto systemd = require(Systemd::is_running(), "systemd does not run here; " + use_lab());
    const Section runners{"Runners",
                          {doctor_row("option", {}), doctor_row("direct", {}),
                           doctor_row("systemd", systemd, "drop-ins need --allow-restart"),
                           doctor_row("daemon", systemd, "it needs --allow-restart")}};
    Section engines{"Engines", {}};
    for (const std::string& name : shipped_names("engines")) {
        engines.rows.push_back(doctor_row(name, check_needs(load_engine(name))));
    }
    return {general, layers, runners, engines};
}

struct DoctorOptions {
    bool lab = false;
    LabOptions system;
};

FlagTable doctor_flags(DoctorOptions& options) {
    FlagTable flags{{"--lab", &options.lab, "", "Examine the lab, and not this host"}};
    append(flags, lab_flags(options.system));
    return flags;
}

std::string examine_lab(const LabSystem& system) {
    Vm vm(system, Boot::apparmor);
    const Finished finished = vm.run({vm.program(), "doctor"});
    if (!finished.ok()) {
        throw Error("`doctor` failed in the lab with " + finished.complaint());
    }
    return printable(finished.out) +
           (system.is_own_image() ? "" : "\nThis is the AppArmor boot. Another has SELinux.\n");
}

ExitCode doctor_command(const DoctorOptions& options) {
    if (!options.lab && !options.system.any()) {
        print(listing(examine_host()));
        return ExitCode::measured;
    }
    for (const LabSystem& system : lab_systems(options.system)) {
        print(examine_lab(system));
    }
    return ExitCode::measured;
}

std::vector<Section> list_shipped() {
    std::vector<Section> sections{{"Engines (--engine), and their routes (--route)", {}}};
    for (const std::string& name : shipped_names("engines")) {
        const Engine engine = load_engine(name);
        Strings routes = mapped(engine.routes, &Route::name);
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

ExitCode list_command() {
    print(listing(list_shipped()));
    return ExitCode::measured;
}

ExitCode restore_command() {
    require_root("putting the host back");
    const Journal journal;
    const bool clean = journal.entries().empty();
    journal.replay([](const std::string& step) { print(printable(step) + "\n"); });
    print(clean ? "Nothing to restore.\n" : "The host is as it was.\n");
    return ExitCode::measured;
}

} // namespace

Subcommand doctor_subcommand() {
    return with_options("doctor", "Say what this host can measure, and how to get the rest",
                        doctor_flags, doctor_command);
}

Subcommand list_subcommand() {
    return {"list", "List the shipped engines, policies and matrices", list_command};
}

Subcommand restore_subcommand() {
    return {"restore", "Put the host back after a crash or a reboot", restore_command};
}

} // namespace stackrig
