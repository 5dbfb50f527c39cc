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
#include "policies/containers/application.hpp"
#include "reports/changes.hpp"
#include "reports/reasons.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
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
        {"PID", &options.pid, "", "The process"},
        {"--unit", &options.unit, "NAME", "The processes of a running service"},
        Flag{"--user", &options.user, "NAME", "The user whose own service that is"}.with(
            &Flag::needs, "--unit"),
        {"--all", &options.all, "", "Every sandbox on this host"},
        Flag{"--engine", &options.engines, "FILE", "Look for this engine's sandboxes too"}.with(
            &Flag::needs, "--all"),
        {"--policy", &options.policies, "NAME|FILE", "Exit 1 if a process does not meet it"},
        Flag{"--container", &options.container, "NAME", "Which container or service of that file"}
            .with(&Flag::needs, "--policy"),
        {"--expect", &options.expect, "RESULTS", "Exit 1 if a process is weaker than in these",
         Path::local},
        Flag{"--strict", &options.strict, "", "Exit 3 if an expected sandbox is no longer found"}
            .with(&Flag::needs, "--expect"),
        {"--filters", &options.filters, "",
         "Read the seccomp filters too, which stops each thread for a moment"},
        {"--json", &options.json, "FILE", "Write the cells", Path::local},
    };
}

std::vector<Engine> shipped_engines() {
    return mapped(shipped_names("engines"), load_engine);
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
        found.back().settings = traceless_settings_of(unit);
    }
    if (found.empty()) {
        throw InputError("--unit: " + unit + " has no process; check its name, or start it");
    }
    return describe_running(shipped_engines(), found);
}

RunningOnHost chosen_processes(const InspectOptions& options) {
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
        return {processes_of_unit(options)};
    }
    const auto process = Process::open(options.pid);
    return {describe_running(
        shipped_engines(),
        {{"", process ? printable(trim(process->read("comm"))) : "", options.pid}})};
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
    std::vector<Policy> policies = filtered(file.policies, [&](const Policy& each) {
        return !is_later_alternative(each, file.policies) &&
               (!is_lsm(each) || is_supported(each) || !has_hosts_lsm ||
                each.origin.is_a_containers());
    });
    std::vector<OtherSetting> implied = file.implied;
    if (file.application && !file.application->document.empty()) {
        append(implied, loosened(*file.application).promised);
    }
    if (!implied.empty()) {
        policies.push_back({"the file or its engine's defaults", SettingsRule{implied}});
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
    const std::vector<Policy> policies = policies_to_hold(options);
    const RunningOnHost running = chosen_processes(options);
    Results results = audit(running.sandboxes, policies, options.filters,
                            options.unit.empty() ? "" : service_engine(options.unit, "").unit);
    const std::size_t count = results.hosts[0].engines.size();
    if (options.pid != 0 && count == 0) {
        throw InputError(fmt::format("no live process has the PID {}; give a process's own PID, "
                                     "not a thread's",
                                     options.pid));
    }
    put_into_words(results);
    Changes changes;
    if (!options.expect.empty()) {
        changes = changes_in_running(expected, results.hosts[0], options.strict,
                                     running.other_signatures);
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
