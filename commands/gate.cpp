#include "commands/gate.hpp"

#include "host/progress.hpp"
#include "reports/changes.hpp"
#include "results/grading.hpp"

namespace stackrig {
namespace {

/// It ends the last line, which must not read as a pass where the run itself is none.
std::string gate_verdict(Grade run, Grade changes, bool updates) {
    if (run > changes) {
        return "\nThe gate has not passed, for the reason above the changes.";
    }
    if (updates || changes == Grade::incomplete) {
        return {};
    }
    return changes == Grade::passed ? " The gate has passed." : " The gate has failed.";
}

} // namespace

FlagTable gated_flags(GatedOptions& options, FlagTable own) {
    append(own,
           {
               {"--expect", &options.expect, "RESULTS",
                "Exit 1 on any change for the worse from these", Path::local},
               Flag{"--update", &options.update, "", "Accept the new state into that file"}.with(
                   &Flag::needs, "--expect"),
           });
    return measuring_flags(options, own);
}

std::optional<Results> expectation_for(const GatedOptions& options) {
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

ExitCode deliver_gated(Results results, const HostAnswers& answers, const GatedOptions& options,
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
    code = worse_of(
        code, deliver_with_reports(results, options, [&] {
            return view(results) +
                   (expected ? "\n" + trim(changes_view(*expected, results, changes)) +
                                   gate_verdict(grade, grade_of(changes), options.update) + "\n"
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
