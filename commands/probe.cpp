#include "commands/subcommand.hpp"

#include "commands/run_options.hpp"
#include "host/error.hpp"
#include "matrices/check.hpp"
#include "matrices/unused_input.hpp"
#include "reports/explanation.hpp"
#include "results/merge.hpp"

#include <algorithm>

namespace stackrig {
namespace {

Plan probe_plan(const RunOptions& options, const Invocation& invocation) {
    const Request& request = options.request;
    if (!request.policies.empty()) {
        return plan_for(options, invocation, PolicyUse::together);
    }
    if (!request.layers.empty() || !request.routes.empty()) {
        throw InputError("--layer and --route say where a policy goes; give --policy too");
    }
    Plan plan = without_policies(plan_for(options, invocation));
    plan.arguments = invocation.recorded(plan.request);
    return plan;
}

ExitCode probe_command(const RunOptions& options) {
    const Invocation invocation = invocation_of(Measurement::probe, options, run_flags);
    const Plan plan = probe_plan(options, invocation);
    const std::optional<Results> expected = expectation_for(options);
    warn(plan, unused_flags(plan));
    if (options.request.jobs > 1 || options.request.resume || options.request.fewer_restarts) {
        warn(plan, {"--jobs, --resume and --fewer-restarts have no effect, since `probe` tries one "
                    "stack on each engine in turn"});
    }
    if (options.dry_run) {
        return print_dry_run(plan, options, invocation);
    }
    if (plan.request.delegated) {
        return answer_caller(check(plan, Measurement::probe));
    }
    const HostAnswers answers = check_where_asked(plan, options, invocation,
                                                  [&] { return check(plan, Measurement::probe); });
    if (answers.answers.empty()) {
        return report_failures(answers.failures);
    }
    const ExitCode code =
        deliver_gated(merge_results(answers.answers), answers, options, expected, probe_view);
    return worse_of(code, report_failures(answers.failures));
}

} // namespace

Subcommand probe_subcommand() {
    return with_options("probe", "Show what code in a sandbox can reach, and what a policy closes",
                        run_flags, probe_command);
}

} // namespace stackrig
