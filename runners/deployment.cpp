#include "runners/placement.hpp"

#include "engines/unit_export.hpp"
#include "host/error.hpp"
#include "host/lsm.hpp"
#include "policies/policy_file.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

const std::string policy_name = "policy.toml";

/// A policy file names no routes.
std::string route_flags(const Stack& stack) {
    Strings routes;
    Strings flags;
    for (const Placement& each : stack) {
        add_once(routes, each.route.name);
        if (each.policy.layer() != LayerId::settings) {
            append(flags, {"--route", name_of(each.policy.layer()) + "=" + each.route.name});
        }
    }
    return shell_line(routes.size() == 1 ? Strings{"--route", routes[0]} : flags);
}

std::vector<FileContent> route_files(const Stack& placed, const fs::path& folder,
                                     const std::string& oci_spec = {}) {
    return placed.front().route.kind->deployment_files(placed, folder, oci_spec);
}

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
        if (route.wraps_launch() || route.unit.ends_with(".service")) {
            restart.push_back(
                trim("systemctl restart " + unit + " " + shell_line(route.then_restart)));
        }
        const std::string mark = shell_quote("^" + std::string(drop_in_mark));
        const auto install = [&](Strings& step, const std::string& file) {
            // Another host may have a file of the operator's own by that name.
            append(step, {fmt::format("if grep -Ls {} {} | grep .", mark, installed),
                          "then echo 'That file is your own: rename it first.' >&2; false",
                          fmt::format("else install -D -m 644 {} {}", shell_quote(file), installed),
                          "fi"});
            append(step, restart);
        };
        if (const UnitPart part = logging_part(placed); !part.rules.empty()) {
            files.push_back({name + ".log-only",
                             std::string(drop_in_mark) + "\n" + drop_in_text(route.unit, part),
                             "a drop-in that logs, and refuses nothing"});
            install(log_only, name + ".log-only");
        }
        install(enforce, name);
        roll_back.push_back(fmt::format("grep -q {0} {1} && rm {1}", mark, installed));
        append(roll_back, restart);
    }

    /// These go into files or commands of the operator's own.
    void add_by_hand(const Route& route, const std::vector<FileContent>& written) {
        for (const FileContent& file : written) {
            const std::string name = file.path.filename();
            enforce.push_back(fmt::format("# By hand: {} ({}).", name, file.summary));
            roll_back.push_back(fmt::format("# By hand: take out what {} has added.", name));
        }
        if (!route.unit.empty()) {
            enforce.push_back("systemctl restart " + shell_quote(route.unit));
            roll_back.push_back(enforce.back());
        }
    }
};

std::string step_text(const std::string& heading, const Strings& commands) {
    return commands.empty() ? ""
                            : fmt::format("\n{}\n\n    {}\n", heading, join(commands, "\n    "));
}

} // namespace

std::vector<FileContent> deployment_files(const Stack& stack, const fs::path& folder,
                                          const std::string& oci_spec) {
    std::vector<FileContent> files{
        {folder / policy_name, "format = 1\n", "for `stackrig check " + route_flags(stack) + "`"}};
    std::vector<FileContent> of_routes;
    for (const Stack& placed : by_route(stack)) {
        append(of_routes, route_files(placed, folder, oci_spec));
    }
    const fs::path profile = folder / "seccomp.json";
    for (const Placement& placement : stack) {
        const Rule& rule = placement.policy.rule;

        // A policy file has no table for systemd's other settings, which only the drop-in holds.
        files[0].content += layer_of(rule) == LayerId::settings ? "" : "\n" + policy_table(rule);
        if (const LsmSource* source = source_of(rule)) {
            files.push_back(
                {folder / source->name, source->text, "to load before the engine starts"});
        }
        if (const auto* seccomp = std::get_if<SeccompRule>(&rule);
            seccomp != nullptr && std::ranges::count(of_routes, profile, &FileContent::path) == 0) {
            files.push_back(
                {profile, oci_seccomp_profile(*seccomp), "the filter, as an OCI profile"});
        }
    }
    append(files, of_routes);
    return files;
}

Strings deployment_lines(const Placement& placement, const std::string& oci_spec) {
    if (placement.route.wraps_launch() && !unit_can_express(placement.policy.rule)) {
        return {};
    }
    constexpr std::size_t longest = 300;
    Strings lines;
    for (const FileContent& file : route_files({placement}, "/path/to", oci_spec)) {
        // The profile itself is the operator's to write.
        if (file.path.stem() == "seccomp") {
            continue;
        }
        Strings kept = split(file.content, "\n");
        std::erase_if(kept, [](const std::string& line) { return line.starts_with('#'); });
        const std::string text = join(split(join(kept, " ")), " ");
        lines.push_back(file.summary + ": " + printable(text.substr(0, longest)) +
                        (text.size() > longest ? " ..." : ""));
    }
    return lines;
}

Stack as_written(Stack stack, const fs::path& folder) {
    const auto read_back = [](const fs::path& file, LayerId id) {
        const std::vector<Policy> policies = load_policies({file}).policies;
        const auto found = std::ranges::find(policies, id, &Policy::layer);
        if (found == policies.end()) {
            throw Error(file.string() + " does not read back with its " + name_of(id));
        }
        return *found;
    };
    for (Placement& placement : stack) {
        Policy& policy = placement.policy;
        const LayerId id = policy.layer();
        policy.origin = {};
        if (placement.runner == Runner::systemd) {
            const Policy written = read_back(route_files({placement}, folder).front().path, id);
            policy.rule = written.rule;
            policy.origin.lines = written.origin.lines;
            policy.origin.drop_ins = written.origin.drop_ins;
        }
        if (id != LayerId::settings) {
            policy.rule = read_back(folder / policy_name, id).rule;
        }
    }
    std::ranges::sort(stack, {}, [](const Placement& each) { return each.policy.layer(); });
    return stack;
}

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
        rollout.add_by_hand(route, files);
    }
    append(rollout.roll_back, rollout.unload);
    text += step_text(
        "To roll it out gently, first let the filter and the label log, and refuse "
        "nothing. The other layers\nand settings cannot do that, and come in the next step.",
        rollout.log_only);
    if (!rollout.log_only.empty()) {
        text += step_text(
            "After a few days of real work, see what would have been refused. If "
            "there is anything, roll it\nback, and give that work to `stackrig tighten --extend`.",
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
