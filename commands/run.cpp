#include "commands/subcommand.hpp"

#include "commands/output.hpp"
#include "commands/remote/in_lab.hpp"
#include "commands/run_options.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/measure.hpp"
#include "matrices/unused_input.hpp"
#include "reports/side_by_side.hpp"
#include "reports/terminal.hpp"
#include "results/grading.hpp"
#include "results/inferences.hpp"
#include "results/merge.hpp"

#include <algorithm>

namespace stackrig {
namespace {

HostAnswers measure_where_asked(const Plan& plan, const RunOptions& options,
                                const Invocation& invocation, const LabSystems& systems) {
    if (!options.hosts.empty()) {
        return measure_on_hosts(invocation, plan, options.hosts);
    }
    return options.uses_lab() ? measure_in_labs(invocation, plan, systems)
                              : one_answer(measure(plan));
}

std::string suites_view(const LabSystems& systems, const HostAnswers& answers,
                        const std::vector<Inference>& claims, ViewStyle style) {
    std::vector<SystemResults> columns;
    for (std::size_t i = 0; i < systems.size(); ++i) {
        columns.push_back({systems[i].suite, answers.answers.at(i)});
        attach_claims(columns.back().results, claims);
    }
    return side_by_side_view(columns, style);
}

ExitCode run_command(const RunOptions& options) {
    const Invocation invocation = invocation_of(Measurement::run, options, run_flags);
    const Plan plan = plan_for(options, invocation);
    const std::vector<Inference> claims = matrix_claims(options.matrix);
    const std::vector<ClaimedTotals> totals = matrix_totals(options.matrix);
    const std::optional<Results> expected = expectation_for(options);
    warn(plan, unused_flags(plan));
    if (options.dry_run) {
        return print_dry_run(plan, options, invocation);
    }
    if (plan.request.delegated) {
        return answer_caller(measure(plan));
    }
    const LabSystems systems = lab_systems(options.lab_system, plan);
    const HostAnswers answers = measure_where_asked(plan, options, invocation, systems);
    if (answers.answers.empty()) {
        return report_failures(answers.failures);
    }
    const bool several = answers.answers.size() > 1;
    Results results = several ? merge_results(answers.answers) : answers.answers.front();
    attach_claims(results, claims);
    results.claimed_totals = totals;
    const ExitCode code =
        deliver_gated(std::move(results), answers, options, expected, [&](const Results& all) {
            if (systems.size() > 1) {
                return suites_view(systems, answers, claims, terminal_style(options.verbose));
            }
            return matrix_view(several ? with_disagreements_apart(all) : all,
                               terminal_style(options.verbose));
        });
    return worse_of(code, report_failures(answers.failures));
}

} // namespace

Subcommand run_subcommand() {
    return with_options("run", "Try each layer on engines, or on -- COMMAND", run_flags,
                        run_command);
}

} // namespace stackrig
