#include "commands/subcommand.hpp"

#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "matrices/check.hpp"
#include "results/reports/explanation.hpp"
#include "results/reports/terminal.hpp"

#include <algorithm>

namespace stackrig {
namespace {

FlagTable check_flags(MeasureOptions& options) {
    FlagTable flags = measuring_flags(options, {{.name = "--strict",
                                                 .target = &options.request.strict,
                                                 .help = "Exit 3 if a setting cannot be read back",
                                                 .reach = Flag::Reach::results}});
    std::ranges::find(flags, "--policy", &Flag::name)->required = true;
    return flags;
}

ExitCode check_command(const MeasureOptions& options) {
    const Invocation invocation = invocation_of("check", options, check_flags);
    const Plan plan = plan_for(options, invocation, PolicyUse::together);
    require_one_engine(plan, "check");
    if (plan.request.delegated) {
        return answer_caller(check(plan));
    }
    const HostAnswers answers =
        options.hosts.empty()
            ? one_answer(options.lab ? check_in_lab(invocation, plan) : check(plan))
            : check_on_hosts(invocation, plan, options.hosts);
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

} // namespace

Subcommand check_subcommand() {
    return with_options("check", "Try a policy's layers all together on one engine", check_flags,
                        check_command);
}

} // namespace stackrig
