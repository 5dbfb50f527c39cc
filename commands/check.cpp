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
    FlagTable flags = measuring_flags(
        options, {{"--strict", &options.request.strict, "",
                   "Exit 3 if a setting cannot be read back", Path::none, Reach::results}});
    std::ranges::find(flags, "--policy", &Flag::name)->required = true;
    return flags;
}

std::string checks_view(const std::vector<Results>& answers, const Results& all, bool verbose) {
    return join(mapped(answers, [&](const Results& each) { return check_view(each, verbose); }),
                "\n") +
           (answers.size() > 1 ? verdicts_view(all) : "");
}

ExitCode check_command(const MeasureOptions& options) {
    const Invocation invocation = invocation_of(Measurement::check, options, check_flags);
    const Plan plan = plan_for(options, invocation, PolicyUse::together);
    require_one_stack(plan, "check");
    const auto here = [&] { return check(plan, Measurement::check); };
    return measure_and_deliver(plan, options, invocation, here, [&](const HostAnswers& hosts) {
        // A pass on one host says nothing of another, so every cell stays.
        const Results all = merge_results(hosts.answers);
        const auto view = [&] { return checks_view(hosts.answers, all, options.verbose); };
        return worse_of(deliver_with_reports(all, options, view), exit_for(grade_of(all)));
    });
}

} // namespace

Subcommand check_subcommand() {
    return with_options("check", "Try a policy's layers all together on one engine", check_flags,
                        check_command);
}

} // namespace stackrig
