#include "commands/subcommand.hpp"

#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "matrices/check.hpp"
#include "matrices/tighten.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/terminal.hpp"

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

ExitCode tighten_command(const TightenOptions& options) {
    const Invocation invocation = invocation_of("tighten", options, tighten_flags);
    const Plan plan = plan_for(options, invocation);
    require_one_engine(plan, "tighten");
    check_empty_folder(options.out);
    if (options.hosts.size() > 1) {
        throw InputError("`tighten` learns on one host; give --host once");
    }
    if (plan.request.delegated) {
        return answer_caller(tighten(plan, options.out, options.sandboxes));
    }
    Results results;
    if (options.hosts.empty()) {
        results = options.lab ? tighten_in_lab(invocation, plan, options.out)
                              : tighten(plan, options.out, options.sandboxes);
    } else {
        results = tighten_on_host(invocation, plan, options.hosts.front(), options.out);
    }
    // Whoever deploys the files may never have seen the terminal, with the last check's warnings.
    const fs::path report = fs::path(options.out) / "report.txt";
    const std::string view = printable(read_input(report)) + "\n" + check_view(results);
    write_durably(report, view);
    deliver(results, options.json, view);
    return exit_for_check(results);
}

} // namespace

Subcommand tighten_subcommand() {
    return with_options("tighten", "Find the tightest stack that works, and write it out",
                        tighten_flags, tighten_command);
}

} // namespace stackrig
