#include "commands/measuring.hpp"

#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "engines/engine_commands.hpp"
#include "host/error.hpp"
#include "host/progress.hpp"
#include "matrices/check.hpp"
#include "matrices/frame.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/unused_input.hpp"
#include "results/grading.hpp"
#include "results/json.hpp"

namespace stackrig {

FlagTable measuring_flags(MeasureOptions& options, const FlagTable& own) {
    Request& request = options.request;
    FlagTable flags{
        {.name = "--engine",
         .target = &request.engines,
         .value_name = "NAME|FILE",
         .help = "An engine to measure; `list` names them",
         .reach = Flag::Reach::results,
         .path = Flag::Path::whole},
        {.name = "--unit",
         .target = &request.units,
         .value_name = "NAME",
         .help = "An installed service to measure",
         .reach = Flag::Reach::results},
        {.name = "--layer",
         .target = &request.layers,
         .value_name = "NAME",
         .help = "Try this layer alone",
         .reach = Flag::Reach::results},
        {.name = "--policy",
         .target = &request.policies,
         .value_name = "NAME|FILE",
         .help = "Ours, or the unit, pod, Compose file or profile that you deploy",
         .reach = Flag::Reach::results,
         .path = Flag::Path::whole},
        {.name = "--container",
         .target = &request.container,
         .value_name = "NAME",
         .help = "Which container or service of that file",
         .reach = Flag::Reach::results},
        {.name = "--engine-arg",
         .target = &request.engine_arguments,
         .value_name = "WORD",
         .help = "A word for every launch, such as a volume or a limit",
         .reach = Flag::Reach::results},
        {.name = "--user",
         .target = &request.user,
         .value_name = "NAME",
         .help = "Run the engine as this user; with --unit, that user's own",
         .reach = Flag::Reach::results},
        {.name = "--concurrent",
         .target = &request.concurrent,
         .value_name = "N",
         .help = "Sandboxes to run at once in each launch",
         .reach = Flag::Reach::results,
         .range = Flag::Range{1, 64}},
        {.name = "--runner",
         .target = &request.runners,
         .value_name = "NAME",
         .help = "option, direct, systemd or daemon",
         .reach = Flag::Reach::results},
        {.name = "--route",
         .target = &request.routes,
         .value_name = "[LAYER=]NAME",
         .help = "Try this route alone",
         .reach = Flag::Reach::results},
        {.name = "--binary",
         .target = &request.binaries,
         .value_name = "[NAME=]PATH",
         .help = "A program or file for an engine, or a directory",
         .reach = Flag::Reach::results,
         .path = Flag::Path::after_name},
        {.name = "--load",
         .target = &request.load,
         .value_name = "light|heavy",
         .help = "One of the study's workloads",
         .reach = Flag::Reach::results},
        {.name = "--count",
         .target = &request.count,
         .value_name = "N",
         .help = "Rounds of that workload; 100",
         .reach = Flag::Reach::results,
         .range = Flag::Range{1, 1000000},
         .spelt = !request.load.empty()},
        {.name = "--process",
         .target = &request.process,
         .value_name = "NAME",
         .help = "With --unit: the children that are the engine",
         .reach = Flag::Reach::results},
        {.name = "--workload",
         .target = &options.workloads,
         .value_name = "COMMAND",
         .help = "What the sandbox runs, or a health check",
         .reach = Flag::Reach::results},
        {.name = "--expect-output",
         .target = &request.expect_output,
         .value_name = "TEXT",
         .help = "What the workload must print",
         .reach = Flag::Reach::results},
        {.name = "--rootfs",
         .target = &request.rootfs,
         .value_name = "DIR",
         .help = "The sandbox's root, in place of busybox",
         .reach = Flag::Reach::results,
         .path = Flag::Path::whole},
        {.name = "--image",
         .target = &request.image,
         .value_name = "NAME|TAR",
         .help = "The image, for engines that run one",
         .reach = Flag::Reach::results,
         .path = Flag::Path::whole},
        {.name = "--timeout",
         .target = &request.timeout,
         .value_name = "SECONDS",
         .help = "The limit for one launch",
         .reach = Flag::Reach::results,
         .range = Flag::Range{0.001, 86400}},
        {.name = "--jobs",
         .target = &request.jobs,
         .value_name = "N",
         .help = "Trials to run at once; one for each core, where the engine allows",
         .reach = Flag::Reach::results,
         .range = Flag::Range{1, 256}},
        {.name = "--repeat",
         .target = &request.repeat,
         .value_name = "N",
         .help = "Times that each trial must pass",
         .reach = Flag::Reach::results,
         .range = Flag::Range{1, 100000}},
        {.name = "--allow-restart",
         .target = &request.allow_restart,
         .help = "Allow edits and restarts on this host",
         .reach = Flag::Reach::results},
        {.name = "--allow-weaker",
         .target = &request.allow_weaker,
         .help = "Accept a stack that takes a protection away from the engine",
         .reach = Flag::Reach::results},
    };
    append(flags, own);
    append(
        flags,
        {
            {.name = "--cause-time",
             .target = &request.cause_time,
             .value_name = "SECONDS",
             .help = "How long to look for each cause, and twice that in a job; 15",
             .reach = Flag::Reach::results,
             .range = Flag::Range{0, 86400}},
            {.name = "--json",
             .target = &options.json,
             .value_name = "FILE",
             .help = "Write the evidence; - is the standard output",
             .path = Flag::Path::local},
            {.name = "--verbose", .target = &options.verbose, .help = "Show every trial and probe"},
        });
    append(flags, options.reports.flags());
    flags.push_back({.name = "--lab", .target = &options.lab, .help = "Measure in a throwaway VM"});
    append(flags, lab_flags(options.lab_system));
    append(flags, {
                      {.name = "--host",
                       .target = &options.hosts,
                       .value_name = "USER@HOST",
                       .help = "Measure on another machine, through ssh",
                       .excludes = "--lab"},
                      {.name = "--delegated",
                       .target = &request.delegated,
                       .reach = Flag::Reach::other_hosts},
                      {.name = command_flag,
                       .target = &request.command,
                       .value_name = "COMMAND",
                       .help = "A command that is both engine and workload",
                       .reach = Flag::Reach::results},
                  });
    return flags;
}

Plan plan_for(const MeasureOptions& options, const Invocation& invocation, PolicyUse use) {
    if (options.lab_system.any() && !options.hosts.empty()) {
        throw InputError("the --lab-… flags are for the lab, and --host for a real machine; give "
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
    warn(plan, unused_binaries(request.binaries, plan));
    // Another host reads the files again, and gives its own.
    for (const std::string& warning :
         options.uses_lab() || !options.hosts.empty() ? Strings{} : plan.warnings) {
        announce("stackrig: warning: " + warning);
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

std::string dry_run_text(const Plan& plan, const MeasureOptions& options,
                         const Invocation& invocation, const std::function<std::string()>& here) {
    if (!options.hosts.empty()) {
        return describe_plan_on_hosts(invocation, plan, options.hosts);
    }
    if (options.uses_lab()) {
        return describe_plan_in_labs(invocation, plan, lab_systems(options.lab_system, plan));
    }
    return plan.request.delegated ? framed({.kind = Frame::Kind::dry_run, .text = here()}) : here();
}

HostAnswers check_where_asked(const Plan& plan, const MeasureOptions& options,
                              const Invocation& invocation,
                              const std::function<MeasureResult()>& here) {
    if (!options.hosts.empty()) {
        return check_on_hosts(invocation, plan, options.hosts);
    }
    return options.uses_lab()
               ? check_in_labs(invocation, plan, lab_systems(options.lab_system, plan))
               : one_answer(here());
}

ExitCode deliver_with_reports(const Results& results, const MeasureOptions& options,
                              const std::function<std::string()>& view) {
    return deliver(
        results, options.json, [&] { return options.reports.takes_output() ? "" : view(); },
        options.reports.writers(results));
}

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

} // namespace stackrig
