#include "commands/run_options.hpp"

#include "commands/dry_run.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"
#include "matrices/frame.hpp"
#include "reports/changes.hpp"
#include "results/grading.hpp"

namespace stackrig {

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
            {.name = "--stacks",
             .target = &request.stacks,
             .help = "Also stack all that works on each engine, probe it and time it",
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

std::optional<Results> expectation_for(const RunOptions& options) {
    options.reports.check({options.expect});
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

ExitCode print_dry_run(const Plan& plan, const RunOptions& options, const Invocation& invocation) {
    if (!options.json.empty() || !options.expect.empty() || options.reports.any()) {
        warn(plan, {"a dry run has no results, so --json, --expect and --update do nothing, and no "
                    "report is written"});
    }
    print(dry_run_text(plan, options, invocation, [&] { return describe_plan(plan); }));
    return ExitCode::measured;
}

ExitCode deliver_gated(Results results, const HostAnswers& answers, const RunOptions& options,
                       const std::optional<Results>& expected,
                       const std::function<std::string(const Results&)>& view) {
    Grade grade = answers.failures.empty() ? Grade::passed : Grade::incomplete;
    for (const Results& each : answers.answers) {
        grade = std::max(grade, grade_of(each));
    }
    const Changes changes = expected ? changes_between(*expected, results) : Changes{};
    ExitCode code = exit_for(grade);
    if (options.update && grade == Grade::passed) {
        code = attempt_all({[&] { write_results(options.expect, results); }});
    } else if (expected && !options.update) {
        note_changes(results, *expected, changes);
        code = worse_of(code, exit_for(grade_of(changes)));
    }
    code = worse_of(code, deliver_with_reports(results, options, [&] {
                        // The last line must not read as a pass where the run itself is none.
                        const bool hides_grade = grade > grade_of(changes);
                        return view(results) +
                               (expected ? "\n" + changes_view(*expected, results, changes) : "") +
                               (expected && hides_grade
                                    ? "The gate has not passed, for the reason above the changes.\n"
                                    : "");
                    }));
    if (options.update && grade != Grade::passed) {
        announce(
            "stackrig: " + options.expect + " is not updated, since " +
            (grade == Grade::failed ? "the stack fails" : "evidence is missing or an undo failed"));
    }
    return code;
}

} // namespace stackrig
