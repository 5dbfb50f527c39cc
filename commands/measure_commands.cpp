#include "commands/commands.hpp"

#include "commands/dry_run.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "commands/remote/on_hosts.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"
#include "matrices/check.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/measure.hpp"
#include "matrices/tighten.hpp"
#include "results/changes.hpp"
#include "results/claims.hpp"
#include "results/json.hpp"
#include "results/merge.hpp"
#include "results/reports/changes.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/terminal.hpp"
#include "results/verdict.hpp"

#include <algorithm>

namespace stackrig {
namespace {

Plan plan_for(RunOptions& options, PolicyUse use = PolicyUse::each_alone) {
    options.request.workload = all_in_turn(options.workloads);
    apply_matrix(options.request, options.matrix);
    check_writable(options.json);
    Plan plan = make_plan(options.request, use);
    // Another host reads the files again, and gives its own.
    for (const std::string& warning :
         options.lab || !options.hosts.empty() ? Strings{} : plan.warnings) {
        announce("stackrig: warning: " + warning);
    }
    return plan;
}

/// Read before the run, so that a bad file costs no time. A first --update has nothing to read.
std::optional<Results> expectation_for(const RunOptions& options) {
    if (options.update) {
        check_writable(options.expect);
    }
    if (options.expect.empty() || (options.update && !is_present(options.expect))) {
        return std::nullopt;
    }
    if (options.expect == options.json && !options.update) {
        throw InputError("--json would write over what --expect reads; name another file, or "
                         "accept the new state with --update");
    }
    return read_results(options.expect);
}

ExitCode exit_for_check(const Results& results) {
    const CheckVerdict verdict = judge_check(results);
    if (verdict == CheckVerdict::failed) {
        return ExitCode::expectation_failed;
    }
    return verdict == CheckVerdict::passed ? ExitCode::measured : ExitCode::could_not_measure;
}

ExitCode worse_of(ExitCode one, ExitCode other) {
    const std::array order{ExitCode::undo_failed, ExitCode::bad_input, ExitCode::expectation_failed,
                           ExitCode::could_not_measure, ExitCode::measured};
    return *std::min(std::ranges::find(order, one), std::ranges::find(order, other));
}

/// Says which hosts gave no results.
ExitCode report_failures(const HostAnswers& answers) {
    for (const std::string& failure : answers.failures) {
        announce("stackrig: " + failure);
    }
    if (answers.undo_failed) {
        return ExitCode::undo_failed;
    }
    return answers.failures.empty() ? ExitCode::measured : ExitCode::could_not_measure;
}

HostAnswers one_answer(Results results) {
    return {.answers = {std::move(results)}, .failures = {}};
}

std::string dry_run_text(const Plan& plan, const RunOptions& options) {
    if (!options.hosts.empty()) {
        return describe_plan_on_hosts(plan, options.hosts);
    }
    return options.lab ? describe_plan_in_lab(plan) : describe_plan(plan);
}

} // namespace

ExitCode check_command(RunOptions options) {
    const Plan plan = plan_for(options, PolicyUse::together);
    require_one_engine(plan, "check");
    const HostAnswers answers = options.hosts.empty()
                                    ? one_answer(options.lab ? check_in_lab(plan) : check(plan))
                                    : check_on_hosts(plan, options.hosts);
    ExitCode code = report_failures(answers);
    Strings views;
    // A pass on one host says nothing of another, so every cell stays.
    Results all;
    for (const Results& results : answers.answers) {
        views.push_back(check_view(results));
        code = worse_of(code, exit_for_check(results));
        join_results(all, results);
    }
    if (!answers.answers.empty()) {
        deliver(all, options.json, join(views, "\n"));
    }
    return code;
}

ExitCode tighten_command(RunOptions options, const std::string& folder, int sandboxes) {
    const Plan plan = plan_for(options);
    require_one_engine(plan, "tighten");
    check_empty_folder(folder);
    if (options.hosts.size() > 1) {
        throw InputError("`tighten` learns on one host; give --host once");
    }
    Results results;
    if (options.hosts.empty()) {
        results = options.lab ? tighten_in_lab(plan, folder, sandboxes)
                              : tighten(plan, folder, sandboxes);
    } else {
        results = tighten_on_host(plan, options.hosts.front(), folder, sandboxes);
    }
    // Whoever deploys the folder may never have seen the terminal, with the last check's warnings.
    const fs::path report = fs::path(folder) / "report.txt";
    const std::string view = printable(read_input(report)) + "\n" + check_view(results);
    if (!options.delegated) {
        write_durably(report, view);
    }
    deliver(results, options.json, view);
    return exit_for_check(results);
}

ExitCode run_command(RunOptions options) {
    const Plan plan = plan_for(options);
    const std::vector<Claim> claims = matrix_claims(options.matrix);
    const std::optional<Results> expected = expectation_for(options);
    if (options.dry_run) {
        print(dry_run_text(plan, options));
        return ExitCode::measured;
    }
    HostAnswers answers = options.hosts.empty()
                              ? one_answer(options.lab ? measure_in_lab(plan) : measure(plan))
                              : measure_on_hosts(plan, options.hosts);
    ExitCode code = report_failures(answers);
    if (answers.answers.empty()) {
        return code;
    }
    if (std::ranges::any_of(answers.answers, could_not_measure)) {
        code = worse_of(code, ExitCode::could_not_measure);
    }
    const bool several = answers.answers.size() > 1;
    Results results = several ? merge_results(answers.answers) : std::move(answers.answers.front());
    attach_claims(results, claims);
    if (expected && !options.update) {
        hold_against(results, *expected);
    }
    const std::string view = several
                                 ? matrix_view(with_disagreements_apart(results), wants_colour())
                                 : matrix_view(results, wants_colour());
    deliver(results, options.json,
            view + (expected ? "\n" + changes_view(*expected, results) : ""));
    if (options.update && code != ExitCode::measured) {
        announce("stackrig: " + options.expect + " is not updated, since evidence is missing");
    } else if (options.update) {
        write_results(options.expect, results);
    }
    return results.regressions.empty() ? code : worse_of(code, ExitCode::expectation_failed);
}

} // namespace stackrig
