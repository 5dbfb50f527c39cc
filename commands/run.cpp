#include "commands/subcommand.hpp"

#include "commands/dry_run.hpp"
#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/measure.hpp"
#include "matrices/unused_input.hpp"
#include "results/changes.hpp"
#include "results/claims.hpp"
#include "results/merge.hpp"
#include "results/reports/changes.hpp"
#include "results/reports/terminal.hpp"
#include "results/verdict.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct RunOptions : MeasureOptions {
    /// Results to hold the run against, and whether the run then takes their place.
    std::string expect;
    bool update = false;
    bool dry_run = false;
};

FlagTable run_flags(RunOptions& options) {
    Request& request = options.request;
    return measuring_flags(
        options,
        {
            {.name = "MATRIX", .target = &options.matrix, .help = "A shipped matrix, or a file"},
            {.name = "--part",
             .target = &request.is_part,
             .reach = Flag::Reach::results,
             .spelt = request.is_part && !request.routes.empty()},
            {.name = "--fewer-restarts",
             .target = &request.fewer_restarts,
             .help = "Skip a cell's host-wide routes once another works",
             .reach = Flag::Reach::results},
            {.name = "--expect",
             .target = &options.expect,
             .value_name = "RESULTS",
             .help = "Exit 1 on any change for the worse from these",
             .path = Flag::Path::local},
            {.name = "--update",
             .target = &options.update,
             .help = "Accept the new state into that file",
             .needs = "--expect"},
            {.name = "--resume",
             .target = &request.resume,
             .help = "Go on from where the same command was cut off"},
            {.name = "--checkpoint",
             .target = &request.checkpoint,
             .reach = Flag::Reach::other_hosts,
             .path = Flag::Path::whole},
            {.name = "--dry-run",
             .target = &options.dry_run,
             .help = "Print each edit, restart and command; change nothing",
             .reach = Flag::Reach::other_hosts},
        });
}

/// Read before the run, so that a bad file costs no time. A first --update has nothing to read.
std::optional<Results> expectation_for(const RunOptions& options) {
    if (options.update) {
        check_writable(options.expect);
    }
    if (options.expect.empty() || (options.update && !is_present(options.expect))) {
        return std::nullopt;
    }
    std::error_code ignored;
    if (fs::equivalent(options.expect, options.json, ignored) && !options.update) {
        throw InputError("--json would write over what --expect reads; name another file, or "
                         "accept the new state with --update");
    }
    return read_results(options.expect);
}

std::string dry_run_text(const Plan& plan, const RunOptions& options,
                         const Invocation& invocation) {
    if (!options.hosts.empty()) {
        return describe_plan_on_hosts(invocation, plan, options.hosts);
    }
    if (options.lab) {
        return describe_plan_in_lab(invocation, plan);
    }
    const std::string text = describe_plan(plan);
    return plan.request.delegated ? framed({.kind = Frame::Kind::dry_run, .text = text}) : text;
}

ExitCode run_command(const RunOptions& options) {
    const Invocation invocation = invocation_of(Measurement::run, options, run_flags);
    const Plan plan = plan_for(options, invocation);
    const std::vector<Claim> claims = matrix_claims(options.matrix);
    const std::optional<Results> expected = expectation_for(options);
    warn(plan, unused_flags(plan));
    if (options.dry_run) {
        if (!options.json.empty() || !options.expect.empty()) {
            warn(plan, {"a dry run has no results, so --json, --expect and --update do nothing"});
        }
        print(dry_run_text(plan, options, invocation));
        return ExitCode::measured;
    }
    if (plan.request.delegated) {
        return answer_caller(measure(plan));
    }
    HostAnswers answers =
        options.hosts.empty()
            ? one_answer(options.lab ? measure_in_lab(invocation, plan) : measure(plan))
            : measure_on_hosts(invocation, plan, options.hosts);
    if (answers.answers.empty()) {
        return report_failures(answers.failures);
    }
    const bool whole =
        answers.failures.empty() && std::ranges::none_of(answers.answers, could_not_measure);
    const bool several = answers.answers.size() > 1;
    Results results = several ? merge_results(answers.answers) : std::move(answers.answers.front());
    attach_claims(results, claims);
    if (expected && !options.update) {
        hold_against(results, *expected);
    }
    ExitCode code = whole ? ExitCode::measured : ExitCode::could_not_measure;
    if (options.update && whole) {
        code = attempt_all({[&] { write_results(options.expect, results); }});
    }
    code = worse_of(code, deliver(results, options.json, [&] {
                        return matrix_view(several ? with_disagreements_apart(results) : results,
                                           wants_colour()) +
                               (expected ? "\n" + changes_view(*expected, results) : "");
                    }));
    if (options.update && !whole) {
        announce("stackrig: " + options.expect +
                 " is not updated, since evidence is missing or an undo failed");
    }
    code = worse_of(code, report_failures(answers.failures));
    return results.regressions.empty() ? code : worse_of(code, ExitCode::expectation_failed);
}

} // namespace

Subcommand run_subcommand() {
    return with_options("run", "Try each layer on engines, or on -- COMMAND", run_flags,
                        run_command);
}

} // namespace stackrig
