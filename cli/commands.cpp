#include "cli/commands.hpp"

#include "cli/output.hpp"
#include "host/identity.hpp"
#include "matrices/doctor.hpp"
#include "matrices/dry_run.hpp"
#include "matrices/in_lab.hpp"
#include "matrices/inspect.hpp"
#include "matrices/measure.hpp"
#include "matrices/results/verdict.hpp"
#include "matrices/views/terminal.hpp"

#include <algorithm>

namespace stackrig {

ExitCode run_command(RunOptions options) {
    apply_matrix(options.request, options.matrix);
    const Plan plan = make_plan(options.request);
    if (options.dry_run) {
        print(options.lab ? describe_plan_in_lab(plan) : describe_plan(plan));
        return ExitCode::measured;
    }
    check_writable(options.json);
    const Results results = options.lab ? measure_in_lab(plan) : measure(plan);
    deliver(results, options.json, matrix_view(results, wants_colour()));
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
