#include "commands/subcommand.hpp"

#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "matrices/tighten.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/terminal.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct TightenOptions : MeasureOptions {
    std::string out;
    int sandboxes = 1;
};

FlagTable tighten_flags(TightenOptions& options) {
    return measuring_flags(options, {
                                        {.name = "--out",
                                         .target = &options.out,
                                         .value_name = "DIR",
                                         .help = "A new directory for the files",
                                         .reach = Flag::Reach::other_hosts,
                                         .path = Flag::Path::whole,
                                         .required = true},
                                        {.name = "--sandboxes",
                                         .target = &options.sandboxes,
                                         .value_name = "N",
                                         .help = "How many share a pids limit",
                                         .reach = Flag::Reach::other_hosts,
                                         .range = Flag::Range{1, 100000}},
                                    });
}

void check_sandboxes(const Plan& plan, int sandboxes) {
    for (const CellPlan& cell : plan.engines.front().cells) {
        if (cell.layer == LayerId::pids_max &&
            std::ranges::any_of(cell.routes, [](const Candidates& each) {
                return each.front().route.kind->shares_limits();
            })) {
            return;
        }
    }
    if (sandboxes > 1) {
        throw InputError("--sandboxes sizes a pids limit that sandboxes share, and none of the "
                         "chosen layers and routes gives one; leave the flag out");
    }
}

ExitCode tighten_command(const TightenOptions& options) {
    const Invocation invocation = invocation_of(Measurement::tighten, options, tighten_flags);
    const Plan plan = plan_for(options, invocation);
    require_one_stack(plan, "tighten");
    check_sandboxes(plan, options.sandboxes);
    check_empty_folder(options.out);
    check_distinct({options.out, options.json});
    if (options.hosts.size() > 1) {
        throw InputError("`tighten` learns on one host; give --host once");
    }
    if (plan.request.delegated) {
        return answer_caller(tighten(plan, options.out, options.sandboxes));
    }
    MeasureResult measured;
    if (options.hosts.empty()) {
        measured = options.lab ? tighten_in_lab(invocation, plan, options.out)
                               : tighten(plan, options.out, options.sandboxes);
    } else {
        measured = tighten_on_host(invocation, plan, options.hosts.front(), options.out);
    }
    const Results& results = measured.results;
    const fs::path report = fs::path(options.out) / "report.txt";
    // A search that an undo cut short has left no report.
    const auto found = read_file(report);
    const auto view = [&] { return (found ? printable(*found) + "\n" : "") + check_view(results); };
    ExitCode code = worse_of(deliver(results, options.json, view), exit_for_check(results));
    if (found) {
        // Whoever deploys the files may never have seen the terminal, with the last check's
        // warnings.
        code = worse_of(code, attempt_all({[&] { write_durably(report, view()); }}));
    }
    return worse_of(code, report_failures(measured.failures));
}

} // namespace

Subcommand tighten_subcommand() {
    return with_options("tighten", "Find the tightest stack that works, and write it out",
                        tighten_flags, tighten_command);
}

} // namespace stackrig
