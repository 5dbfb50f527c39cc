#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "engines/engine_file.hpp"
#include "host/error.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "host/systemd.hpp"
#include "inspect/reading.hpp"
#include "layers/layer.hpp"
#include "matrices/unused_input.hpp"
#include "reports/audit.hpp"
#include "reports/changes.hpp"
#include "reports/reasons.hpp"
#include "reports/terminal.hpp"
#include "results/grading.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

struct InspectOptions {
    int pid = 0;
    std::string unit;
    std::string user;
    bool all = false;
    Strings engines;
    Strings policies;
    std::string container;
    std::string expect;
    bool strict = false;
    bool filters = false;
    std::string json;
};

FlagTable inspect_flags(InspectOptions& options) {
    return {
        {.name = "PID", .target = &options.pid, .help = "The process"},
        {.name = "--unit",
         .target = &options.unit,
         .value_name = "NAME",
         .help = "The processes of a running service"},
        {.name = "--user",
         .target = &options.user,
         .value_name = "NAME",
         .help = "The user whose own service that is",
         .needs = "--unit"},
        {.name = "--all", .target = &options.all, .help = "Every sandbox on this host"},
        {.name = "--engine",
         .target = &options.engines,
         .value_name = "FILE",
         .help = "Look for this engine's sandboxes too",
         .needs = "--all"},
        {.name = "--policy",
         .target = &options.policies,
         .value_name = "NAME|FILE",
         .help = "Exit 1 if a process does not meet it"},
        {.name = "--container",
         .target = &options.container,
         .value_name = "NAME",
         .help = "Which container or service of that file",
         .needs = "--policy"},
        {.name = "--expect",
         .target = &options.expect,
         .value_name = "RESULTS",
         .help = "Exit 1 if a process is weaker than in these",
         .path = Flag::Path::local},
        {.name = "--strict",
         .target = &options.strict,
         .help = "Exit 3 if an expected sandbox is no longer found",
         .needs = "--expect"},
        {.name = "--filters",
         .target = &options.filters,
         .help = "Read the seccomp filters too, which stops each thread for a moment"},
        {.name = "--json",
         .target = &options.json,
         .value_name = "FILE",
         .help = "Write the cells",
         .path = Flag::Path::local},
    };
}

std::vector<Engine> shipped_engines() {
    std::vector<Engine> engines;
    std::ranges::transform(shipped_names("engines"), std::back_inserter(engines), load_engine);
    return engines;
}

std::vector<RunningSandbox> processes_of_unit(const InspectOptions& options) {
    const std::string unit = service_engine(options.unit, "").unit;
    if (!Systemd::is_running()) {
        throw InputError("--unit: systemd does not run on this host; give the process's PID");
    }
    if (!options.user.empty()) {
        const auto account = find_account(options.user);
        if (!account) {
            throw InputError("--user: there is no user " + options.user + "; check the name");
        }
        Systemd::connection().switch_to(*account);
    }
    std::vector<RunningSandbox> found;
    for (const Process& process : Systemd::connection().is_loaded(unit)
                                      ? Systemd::connection().processes(unit)
                                      : std::vector<Process>{}) {
        found.push_back({"", printable(unit + "/" + trim(process.read("comm"))), process.pid()});
    }
    if (found.empty()) {
        throw InputError("--unit: " + unit + " has no process; check its name, or start it");
    }
    return describe_running(shipped_engines(), found);
}

std::vector<RunningSandbox> chosen_processes(const InspectOptions& options) {
    if (options.all) {
        require_root("finding and reading the host's sandboxes");
        std::vector<Engine> engines;
        for (const std::string& file : options.engines) {
            if (!engines.emplace_back(load_engine(file)).audit) {
                throw InputError("--engine " + file +
                                 ": it does not say how to find its sandboxes; add [audit]");
            }
        }
        append(engines, shipped_engines());
        return find_running_sandboxes(engines);
    }
    if (!options.unit.empty()) {
        return processes_of_unit(options);
    }
    const auto process = Process::open(options.pid);
    return describe_running(
        shipped_engines(),
        {{"", process ? printable(trim(process->read("comm"))) : "", options.pid}});
}

/// As in a check: a file's first policy of each layer, and of the rig's two LSMs the host's.
std::vector<Policy> policies_to_hold(const InspectOptions& options) {
    const PolicyFile file = load_policies(options.policies, PolicyUse::together, options.container);
    for (const std::string& warning : file.warnings) {
        announce("stackrig: warning: " + warning);
    }
    const auto is_lsm = [](const Policy& each) {
        return each.layer() == LayerId::apparmor || each.layer() == LayerId::selinux;
    };
    const auto is_supported = [](const Policy& each) {
        return layer(each.layer()).host_supports().has_value();
    };
    const bool has_hosts_lsm = std::ranges::any_of(
        file.policies, [&](const Policy& each) { return is_lsm(each) && is_supported(each); });
    std::vector<Policy> policies;
    std::ranges::copy_if(file.policies, std::back_inserter(policies), [&](const Policy& each) {
        return !is_later_alternative(each, file.policies) &&
               (!is_lsm(each) || is_supported(each) || !has_hosts_lsm ||
                each.origin.is_a_containers());
    });
    if (!file.implied.empty()) {
        policies.push_back({"the file's defaults", SettingsRule{file.implied}});
    }
    for (const auto& [form, argument] : file.runtimes) {
        policies.push_back(
            {argument, SettingsRule{{{OtherSetting::Kind::impossible, "the runtime", {}, {}}}}});
    }
    return policies;
}

ExitCode inspect_command(const InspectOptions& options) {
    if (int{options.pid != 0} + int{!options.unit.empty()} + int{options.all} != 1) {
        throw InputError("say what to inspect: one PID, --unit NAME or --all");
    }
    check_writable(options.json);
    check_distinct({options.expect, options.json});
    const Results expected = options.expect.empty() ? Results{} : read_results(options.expect);
    Results results = audit(chosen_processes(options), policies_to_hold(options), options.filters);
    const std::size_t count = results.hosts[0].engines.size();
    if (options.pid != 0 && count == 0) {
        throw InputError(fmt::format("no live process has the PID {}; give a process's own PID, "
                                     "not a thread's",
                                     options.pid));
    }
    put_into_words(results);
    Changes changes;
    if (!options.expect.empty()) {
        changes = changes_in_running(expected, results.hosts[0], options.strict);
        std::erase_if(changes, [&](const Change& each) {
            return !options.all && each.kind == Change::Kind::gone;
        });
        note_changes(results, expected, changes);
    }
    const ExitCode delivered = deliver(results, options.json, [&] {
        return (options.pid == 0 ? audit_view(results) : posture_view(results)) +
               audit_policy_view(results) + audit_changes_view(changes) +
               (is_judged_audit(results) ? "\n" + audit_verdict_text(results) + "\n" : "");
    });
    return worse_of(delivered, exit_for(grade_of(results)));
}

} // namespace

Subcommand inspect_subcommand() {
    return with_options("inspect",
                        "Read the layers from a running process, service or every sandbox",
                        inspect_flags, inspect_command);
}

} // namespace stackrig
