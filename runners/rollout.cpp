#include "runners/rollout.hpp"

#include "engines/unit_export.hpp"
#include "host/lsm.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// The layers that can log in the place of refusing.
UnitPart logging_part(const Stack& placed) {
    UnitPart part;
    for (Rule rule : rules_in(placed)) {
        if (auto* filter = std::get_if<SeccompRule>(&rule)) {
            filter->action = SeccompRule::Action::log;
            filter->profile.reset();
        }
        if (has(std::array{LayerId::seccomp, LayerId::apparmor, LayerId::selinux},
                layer_of(rule))) {
            part.rules.push_back(rule);
        }
    }
    return part;
}

/// The commands of each step, and what must be done by hand.
struct Rollout {
    Strings log_only;
    Strings enforce;
    Strings roll_back;
    /// These come after the restarts that take the labels off.
    Strings unload;
    std::vector<FileContent> files;

    void add_label(const Rule& rule) {
        const LsmSource* source = source_of(rule);
        if (source == nullptr) {
            return;
        }
        const std::string file = shell_quote(source->name);
        const std::string stem = fs::path(source->name).stem();
        if (const auto* selinux = std::get_if<SELinuxRule>(&rule)) {
            const std::string lenient = stem + "_permissive";
            files.push_back({lenient + ".cil",
                             fmt::format("(typepermissive {})\n", selinux_type(selinux->context)),
                             "makes the domain only log"});
            log_only.push_back("semodule --install " +
                               shell_line({source->name, lenient + ".cil"}));
            append(enforce, {"semodule --install " + file,
                             "semodule --remove " + shell_quote(lenient) + " || true"});
            append(unload, {"semodule --remove " + shell_quote(lenient) + " || true",
                            "semodule --remove " + shell_quote(stem)});
            return;
        }
        const std::string installed = shell_quote("/etc/apparmor.d/" + stem);
        const std::string install = fmt::format("install -m 644 {} {}", file, installed);
        // A host that boots meanwhile would enforce the installed file.
        const std::string marker = shell_quote("/etc/apparmor.d/force-complain/" + stem);
        append(log_only, {install, "mkdir -p /etc/apparmor.d/force-complain",
                          fmt::format("ln -sf {} {}", installed, marker),
                          "apparmor_parser --replace --skip-cache --Complain " + installed});
        append(enforce,
               {install, "rm -f " + marker, "apparmor_parser --replace --skip-cache " + installed});
        append(unload, {"apparmor_parser --remove " + installed,
                        fmt::format("rm -f {} {}", installed, marker)});
    }

    void add_drop_in(const Stack& placed, const std::string& name) {
        const Route& route = placed.front().route;
        const std::string unit = route.wraps_launch() ? "\"$UNIT\"" : shell_quote(route.unit);
        const std::string installed =
            fmt::format("/etc/systemd/system/{}.d/{}", unit, shell_quote(name));
        Strings restart{"systemctl daemon-reload"};
        if (!route.unit.ends_with(".scope")) {
            restart.push_back(
                trim("systemctl restart " + unit + " " + shell_line(route.then_restart)));
        }
        const auto install = [&](Strings& step, const std::string& file) {
            step.push_back(fmt::format("install -D -m 644 {} {}", shell_quote(file), installed));
            append(step, restart);
        };
        if (const UnitPart part = logging_part(placed); !part.rules.empty()) {
            files.push_back({name + ".log-only", drop_in_text(route.unit, part),
                             "a drop-in that logs, and refuses nothing"});
            install(log_only, name + ".log-only");
        }
        install(enforce, name);
        roll_back.push_back("rm " + installed);
        append(roll_back, restart);
    }
};

std::string step_text(const std::string& heading, const Strings& commands) {
    return commands.empty() ? ""
                            : fmt::format("\n{}\n\n    {}\n", heading, join(commands, "\n    "));
}

} // namespace

std::vector<FileContent> rollout_files(const Engine& engine, const Stack& stack,
                                       const fs::path& folder, const std::string& oci_spec) {
    Rollout rollout;
    for (const Rule& rule : rules_in(stack)) {
        rollout.add_label(rule);
    }
    std::string text = "Run these commands as root, in this directory.\n";
    for (const Stack& placed : by_route(stack)) {
        const Route& route = placed.front().route;
        const std::vector<FileContent> files =
            route.kind->deployment_files(placed, folder, oci_spec);
        if (route.kind->confined_unit("")) {
            rollout.add_drop_in(placed, files.front().path.filename());
            text += route.wraps_launch() ? "First set UNIT to the service that launches the "
                                           "engine, as in UNIT=my.service.\n"
                                         : "";
            continue;
        }
        for (const FileContent& file : files) {
            const std::string name = file.path.filename();
            rollout.enforce.push_back(
                fmt::format("# Put {} to use on the route {}.", name, route.name));
            rollout.roll_back.push_back(fmt::format("# Take out what {} has added.", name));
        }
    }
    append(rollout.roll_back, rollout.unload);
    text += step_text(
        "To roll it out gently, first let the filter and the label log, and refuse "
        "nothing. The other layers\nand settings cannot do that, and come in the next step.",
        rollout.log_only);
    if (!rollout.log_only.empty()) {
        text +=
            step_text("After a few days of real work, see what would have been refused. If "
                      "there is anything, give that\nwork to `stackrig tighten --extend`.",
                      {"journalctl --grep 'apparmor=\"ALLOWED\"|permissive=1|code=0x7ffc0000'"});
    }
    text += step_text("To enforce it:", rollout.enforce);
    text += engine.shape == Engine::Shape::service
                ? step_text("To verify that each layer has reached the service's main process:",
                            {fmt::format("stackrig inspect \"$(systemctl show --value "
                                         "--property=MainPID {})\"",
                                         shell_quote(engine.unit))})
                : step_text(
                      "To verify that each layer has reached the engine, set PID to the host's ID "
                      "of a sandbox's process:",
                      {"stackrig inspect \"$PID\""});
    text += step_text("To roll it back:", rollout.roll_back);
    rollout.files.push_back({"INSTALL.txt", text, "the steps to install, verify and roll back"});
    for (FileContent& file : rollout.files) {
        file.path = folder / file.path;
    }
    return rollout.files;
}

} // namespace stackrig
