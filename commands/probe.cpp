#include "commands/subcommand.hpp"

#include "commands/run_options.hpp"
#include "host/error.hpp"
#include "matrices/probe.hpp"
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

/// An answer that is unknown is no failure to measure. An engine that cannot be launched is one
/// only if none can, and a skipped layer only if all are.
bool was_probed(const Results& results) {
    const auto count_of = [&](Outcome outcome) {
        return std::ranges::count(results.cells, outcome,
                                  [](const Cell& cell) { return cell.trials.at(0).outcome; });
    };
    return std::ranges::any_of(results.hosts.at(0).engines,
                               [](const EngineRecord& each) { return !each.postures.empty(); }) &&
           count_of(Outcome::inconclusive) == 0 &&
           (results.cells.empty() || count_of(Outcome::skipped) < std::ssize(results.cells));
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
        return answer_caller(probe_engines(plan));
    }
    const HostAnswers answers =
        check_where_asked(plan, options, invocation, [&] { return probe_engines(plan); });
    if (answers.answers.empty()) {
        return report_failures(answers.failures);
    }
    const bool whole = answers.failures.empty() && std::ranges::all_of(answers.answers, was_probed);
    const ExitCode code =
        deliver_gated(merge_results(answers.answers), whole, options, expected, probe_view);
    return worse_of(code, report_failures(answers.failures));
}

} // namespace

Subcommand probe_subcommand() {
    return with_options("probe", "Show what code in a sandbox can reach, and what a policy closes",
                        run_flags, probe_command);
}

} // namespace stackrig
