#include "cli/commands.hpp"

#include "cli/output.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/progress.hpp"
#include "matrices/check.hpp"
#include "matrices/doctor.hpp"
#include "matrices/dry_run.hpp"
#include "matrices/in_lab.hpp"
#include "matrices/inspect.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/measure.hpp"
#include "matrices/results/changes.hpp"
#include "matrices/results/claims.hpp"
#include "matrices/results/json.hpp"
#include "matrices/results/verdict.hpp"
#include "matrices/tighten.hpp"
#include "matrices/views/changes.hpp"
#include "matrices/views/explanation.hpp"
#include "matrices/views/terminal.hpp"

#include <algorithm>

namespace stackrig {
namespace {

Plan plan_for(RunOptions& options, PolicyUse use = PolicyUse::each_alone) {
    options.request.workload = all_in_turn(options.workloads);
    apply_matrix(options.request, options.matrix);
    check_writable(options.json);
    Plan plan = make_plan(options.request, use);
    // Another host reads the files again, and gives its own.
    for (const std::string& warning : options.lab ? Strings{} : plan.warnings) {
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

} // namespace

ExitCode check_command(RunOptions options) {
    const Plan plan = plan_for(options, PolicyUse::together);
    require_one_engine(plan, "check");
    const Results results = options.lab ? check_in_lab(plan) : check(plan);
    deliver(results, options.json, check_view(results));
    return exit_for_check(results);
}

ExitCode tighten_command(RunOptions options, const std::string& folder, int sandboxes) {
    const Plan plan = plan_for(options);
    require_one_engine(plan, "tighten");
    check_empty_folder(folder);
    const Results results =
        options.lab ? tighten_in_lab(plan, folder, sandboxes) : tighten(plan, folder, sandboxes);
    deliver(results, options.json,
            read_input(fs::path(folder) / "report.txt") + "\n" + check_view(results));
    return exit_for_check(results);
}

ExitCode run_command(RunOptions options) {
    const Plan plan = plan_for(options);
    const std::vector<Claim> claims = matrix_claims(options.matrix);
    const std::optional<Results> expected = expectation_for(options);
    if (options.dry_run) {
        print(options.lab ? describe_plan_in_lab(plan) : describe_plan(plan));
        return ExitCode::measured;
    }
    Results results = options.lab ? measure_in_lab(plan) : measure(plan);
    attach_claims(results, claims);
    if (expected && !options.update) {
        hold_against(results, *expected);
    }
    deliver(results, options.json,
            matrix_view(results, wants_colour()) +
                (expected ? "\n" + changes_view(*expected, results) : ""));
    if (options.update && could_not_measure(results)) {
        announce("stackrig: " + options.expect + " is not updated, since evidence is missing");
    } else if (options.update) {
        write_output(options.expect, to_json_text(results));
    }
    if (!results.regressions.empty()) {
        return ExitCode::expectation_failed;
    }
    return could_not_measure(results) ? ExitCode::could_not_measure : ExitCode::measured;
}

ExitCode inspect_command(int pid, const std::string& json) {
    check_writable(json);
    const Results results = inspect(pid);
    deliver(results, json, posture_view(results));
    const bool unread = std::ranges::any_of(results.cells, [](const Cell& cell) {
        return cell.applied == Applied::unknown && cell.label != "skipped";
    });
    return unread ? ExitCode::could_not_measure : ExitCode::measured;
}

ExitCode doctor_command() {
    print(listing(examine_host()));
    return ExitCode::measured;
}

ExitCode list_command() {
    print(listing(list_shipped()));
    return ExitCode::measured;
}

ExitCode restore_command() {
    require_root("putting the host back");
    const Journal journal;
    const bool clean = journal.entries().empty();
    journal.replay([](const std::string& step) { print(printable(step) + "\n"); });
    print(clean ? "Nothing to restore.\n" : "The host is as it was.\n");
    return ExitCode::measured;
}

} // namespace stackrig
