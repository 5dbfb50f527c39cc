#include "commands/measuring.hpp"

#include "engines/engine_commands.hpp"
#include "host/error.hpp"
#include "host/progress.hpp"
#include "matrices/check.hpp"
#include "matrices/checkpoint.hpp"
#include "matrices/container_check.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/unused_input.hpp"
#include "policies/containers/application.hpp"
#include "reports/reasons.hpp"
#include "results/grading.hpp"
#include "results/json.hpp"

namespace stackrig {
namespace {

/// Answers the rig that asked for this run, which alone knows what to call this host.
ExitCode answer_caller(const MeasureResult& measured) {
    // The failure goes first, so that no results arrive without it.
    for (const std::exception_ptr& failure : measured.failures) {
        try {
            std::rethrow_exception(failure);
        } catch (const UndoError& error) {
            print(framed({.kind = Frame::Kind::undo_failure, .text = error.what()}));
        }
    }
    print(framed({.kind = Frame::Kind::results, .text = to_json_text(measured.results)}));
    return measured.failures.empty() ? ExitCode::measured : ExitCode::undo_failed;
}

} // namespace

FlagTable measuring_flags(MeasureOptions& options, const FlagTable& own) {
    Request& request = options.request;
    FlagTable flags{
        {"--engine", &request.engines, "NAME|FILE", "An engine to measure; `list` names them",
         Path::whole},
        {"--unit", &request.units, "NAME", "An installed service to measure"},
        {"--layer", &request.layers, "NAME", "Try this layer alone"},
        {"--policy", &request.policies, "NAME|FILE",
         "Ours, or the unit, pod, Compose file or profile that you deploy", Path::whole},
        {"--container", &request.container, "NAME", "Which container or service of that file"},
        {"--engine-arg", &request.engine_arguments, "WORD",
         "A word for every launch, such as a volume or a limit"},
        {"--user", &request.user, "NAME",
         "Run the engine as this user; with --unit, that user's own"},
        Flag{"--concurrent", &request.concurrent, "N", "Sandboxes to run at once in each launch"}
            .with(&Flag::range, Flag::Range{1, 64}),
        {"--runner", &request.runners, "NAME", "option, direct, systemd or daemon"},
        {"--route", &request.routes, "[LAYER=]NAME", "Try this route alone"},
        {"--binary", &request.binaries, "[NAME=]PATH",
         "A program or file for an engine, or a directory", Path::after_name},
        {"--load", &request.load, "light|heavy", "One of the study's workloads"},
        Flag{"--count", &request.count, "N", "Rounds of that workload; 100"}
            .with(&Flag::range, Flag::Range{1, 1000000})
            .with(&Flag::spelt, !request.load.empty()),
        {"--process", &request.process, "NAME", "With --unit: the children that are the engine"},
        {"--workload", &options.workloads, "COMMAND", "What the sandbox runs, or a health check"},
        {"--expect-output", &request.expect_output, "TEXT", "What the workload must print"},
        {"--rootfs", &request.rootfs, "DIR", "The sandbox's root, in place of busybox",
         Path::whole},
        {"--image", &request.images, "NAME|TAR",
         "The image to run, or an archive from `docker save`", Path::whole},
        Flag{"--timeout", &request.timeout, "SECONDS", "The limit for one launch"}.with(
            &Flag::range, Flag::Range{0.001, 86400}),
        Flag{"--jobs", &request.jobs, "N",
             "Trials to run at once; three for two cores, where the engine allows"}
            .with(&Flag::range, Flag::Range{1, 256}),
        Flag{"--repeat", &request.repeat, "N", "Times that each trial must pass"}.with(
            &Flag::range, Flag::Range{1, 100000}),
        {"--allow-restart", &request.allow_restart, "", "Allow edits and restarts on this host"},
        {"--allow-weaker", &request.allow_weaker, "",
         "Accept a stack that takes a protection away from the engine"},
        {"--accept", &request.accepted, "NAME",
         "Accept one call, program, function or loss that the output has named"},
    };
    for (Flag& flag : flags) {
        flag.reach = Reach::results;
    }
    append(flags, own);
    append(flags, {
                      Flag{"--cause-time", &request.cause_time, "SECONDS",
                           "How long to look for each cause; 15, or 300 for an application",
                           Path::none, Reach::results}
                          .with(&Flag::range, Flag::Range{0, 86400}),
                      {"--json", &options.json, "FILE",
                       "Write the evidence; - is the standard output", Path::local},
                      {"--verbose", &options.verbose, "", "Show every trial and probe"},
                  });
    append(flags, options.reports.flags());
    flags.push_back({"--lab", &options.lab, "", "Measure in a throwaway VM"});
    append(flags, lab_flags(options.lab_system));
    append(
        flags,
        {
            Flag{"--host", &options.hosts, "USER@HOST", "Measure on another machine, through ssh"}
                .with(&Flag::excludes, "--lab"),
            {"--delegated", &request.delegated, "", "", Path::none, Reach::other_hosts},
            {"--throwaway", &request.is_throwaway, "", "", Path::none, Reach::other_hosts},
            {command_flag, &request.command, "COMMAND",
             "A command that is both engine and workload", Path::none, Reach::results},
        });
    return flags;
}

Plan plan_for(const MeasureOptions& options, const Invocation& invocation, PolicyUse use,
              bool may_run_application) {
    if (options.lab_system.any() && !options.hosts.empty()) {
        throw InputError(
            "--lab-suite and its like are for the lab, and --host for a real machine; give "
            "one or the other");
    }
    Request request = options.request;
    request.workload = all_in_turn(options.workloads);
    apply_matrix(request, options.matrix);
    check_writable(options.json);
    options.reports.check(with({options.json}, request.policies));
    Plan plan = make_plan(request, use);
    for (const EnginePlan& each : plan.engines) {
        const auto& given = each.engine.lab.given;
        if (!given.empty() && (!options.uses_lab() || !options.lab_system.image.empty())) {
            throw InputError("--binary " + given.begin()->second.string() +
                             ": the rig installs that only in a lab that it builds, and would "
                             "measure the installed one here; add --lab, or leave it out");
        }
    }
    plan.arguments = invocation.recorded(plan.request);
    if (const auto& application = plan.engines.front().engine.application;
        application && !(may_run_application && runs_application(plan))) {
        append(plan.warnings, application->if_not_run);
    }
    warn(plan, unused_binaries(request.binaries, plan));
    // Another host reads the files again, and gives its own.
    for (const std::string& warning :
         options.uses_lab() || !options.hosts.empty() ? Strings{} : plan.warnings) {
        // Each service of a file has a plan, and they share what is wrong with the file.
        if (static std::set<std::string> told; told.insert(warning).second) {
            announce("stackrig: warning: " + warning);
        }
    }
    return plan;
}

void warn(const Plan& plan, const Strings& warnings) {
    for (const std::string& warning : plan.request.delegated ? Strings{} : warnings) {
        announce("stackrig: warning: " + warning);
    }
}

void require_one_stack(const Plan& plan, const std::string& subcommand) {
    require_one_engine(plan, subcommand);
    if (const Strings unused = unused_flags(plan); !unused.empty()) {
        throw InputError(unused.front() + "; leave the flag out");
    }
    if (plan.request.jobs > 1) {
        warn(plan, {"--jobs has no effect, since `" + subcommand + "` tries one stack at a time"});
    }
}

Sites MeasureOptions::sites(const Plan& plan) const {
    return uses_lab() ? labs(lab_systems(lab_system, plan)) : other_hosts(hosts);
}

std::string dry_run_text(const Plan& plan, const MeasureOptions& options,
                         const Invocation& invocation, const std::function<std::string()>& here) {
    const Sites sites = options.sites(plan);
    if (sites.empty()) {
        return plan.request.delegated ? framed({.kind = Frame::Kind::dry_run, .text = here()})
                                      : here();
    }
    std::string text;
    for (const std::unique_ptr<Site>& site : sites) {
        text +=
            options.uses_lab() && sites.size() == 1 ? "" : "On " + printable(site->name()) + ":\n";
        text += dry_run_on(*site, invocation, plan);
    }
    return text;
}

ExitCode measure_and_deliver(const Plan& plan, const MeasureOptions& options,
                             const Invocation& invocation,
                             const std::function<MeasureResult()>& here,
                             const std::function<ExitCode(const HostAnswers&)>& deliver_answers,
                             const fs::path& out) {
    HostAnswers all;
    if (const Sites sites = options.sites(plan); !sites.empty()) {
        all = ask_sites(sites, invocation, plan, out);
    } else if (MeasureResult measured = here(); plan.request.delegated) {
        return answer_caller(measured);
    } else {
        all = {{std::move(measured.results)}, measured.failures};
    }
    std::ranges::for_each(all.answers, put_into_words);
    const ExitCode code = all.answers.empty() ? ExitCode::could_not_measure : deliver_answers(all);
    return worse_of(code, report_failures(all.failures));
}

ExitCode deliver_with_reports(const Results& results, const MeasureOptions& options,
                              const std::function<std::string()>& view) {
    return deliver(
        results, options.json, [&] { return options.reports.takes_output() ? "" : view(); },
        options.reports.writers(results));
}

} // namespace stackrig
