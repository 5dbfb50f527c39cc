#include "commands/subcommand.hpp"

#include "commands/measuring.hpp"
#include "commands/output.hpp"
#include "matrices/check.hpp"
#include "reports/explanation.hpp"
#include "reports/terminal.hpp"
#include "reports/verdicts.hpp"
#include "results/grading.hpp"
#include "results/merge.hpp"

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

std::string checks_view(const std::vector<Results>& answers, const Results& all, bool verbose) {
    Strings views;
    std::ranges::transform(answers, std::back_inserter(views),
                           [&](const Results& each) { return check_view(each, verbose); });
    return join(views, "\n") + (answers.size() > 1 ? verdicts_view(all) : "");
}

ExitCode check_command(const MeasureOptions& options) {
    const Invocation invocation = invocation_of(Measurement::check, options, check_flags);
    const Plan plan = plan_for(options, invocation, PolicyUse::together);
    require_one_stack(plan, "check");
    if (plan.request.delegated) {
        return answer_caller(check(plan, Measurement::check));
    }
    const HostAnswers answers = check_where_asked(plan, options, invocation,
                                                  [&] { return check(plan, Measurement::check); });
    if (answers.answers.empty()) {
        return report_failures(answers.failures);
    }
    // A pass on one host says nothing of another, so every cell stays.
    const Results all = merge_results(answers.answers);
    const ExitCode delivered = deliver_with_reports(
        all, options, [&] { return checks_view(answers.answers, all, options.verbose); });
    return worse_of(worse_of(delivered, exit_for(grade_of(all))),
                    report_failures(answers.failures));
}

} // namespace

Subcommand check_subcommand() {
    return with_options("check", "Try a policy's layers all together on one engine", check_flags,
                        check_command);
}

} // namespace stackrig
