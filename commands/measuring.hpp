#pragma once

#include "commands/lab.hpp"
#include "commands/output.hpp"
#include "commands/remote/remote_run.hpp"
#include "commands/subcommand.hpp"
#include "matrices/plan.hpp"

namespace stackrig {

/// What every subcommand that measures is told.
struct MeasureOptions {
    Request request;
    /// All of them make up the request's one workload.
    Strings workloads;
    std::string matrix = "default";
    std::string json;
    ReportFiles reports;
    bool verbose = false;
    bool lab = false;
    LabOptions lab_system;
    Strings hosts;

    [[nodiscard]] bool uses_lab() const { return lab || lab_system.any(); }
    /// None if this host is to measure.
    [[nodiscard]] Sites sites(const Plan& plan) const;
};

/// The flags that they share, with a subcommand's own among them.
FlagTable measuring_flags(MeasureOptions& options, const FlagTable& own);

/// The subcommand as the user gave it, to be spelt again from its one table of flags.
template <typename Options>
Invocation invocation_of(Measurement subcommand, const Options& options,
                         FlagTable (*flags)(Options&)) {
    const auto spell = [=](const Request& request, Reach reach, const PathMap& there) {
        Options given = options;
        given.request = request;
        given.workloads = {request.workload};
        Options defaults;
        return spell_flags(flags(given), flags(defaults), reach, there);
    };
    return {.subcommand = subcommand,
            .recorded = [=](const Request& request) { return spell(request, Reach::results, {}); },
            .passed =
                [=](const Request& request, const Remote& remote) {
                    return spell(request, Reach::other_hosts,
                                 [&](const std::string& path) { return remote.there(path); });
                }};
}

/// Checks all that can be checked before anything starts. Throws InputError.
Plan plan_for(const MeasureOptions& options, const Invocation& invocation,
              PolicyUse use = PolicyUse::each_alone, bool may_run_application = false);

/// Announces each on the host where the user is.
void warn(const Plan& plan, const Strings& warnings);

/// For a subcommand whose verdict is about one stack on one engine. Throws InputError if the plan
/// has more, or if that engine would ignore a flag that says what to measure.
void require_one_stack(const Plan& plan, const std::string& subcommand);

/// What a dry run prints: the answer of the host that would measure, which is `here` on that host.
std::string dry_run_text(const Plan& plan, const MeasureOptions& options,
                         const Invocation& invocation, const std::function<std::string()>& here);

/// Measures on the hosts or in the labs that were named, or else `here`, and has the answers
/// delivered if there are any. `out` is a folder to bring back.
ExitCode measure_and_deliver(const Plan& plan, const MeasureOptions& options,
                             const Invocation& invocation,
                             const std::function<MeasureResult()>& here,
                             const std::function<ExitCode(const HostAnswers&)>& deliver_answers,
                             const fs::path& out = {});

/// Writes the results and the reports that were asked for, and prints the view.
[[nodiscard]] ExitCode deliver_with_reports(const Results& results, const MeasureOptions& options,
                                            const std::function<std::string()>& view);

} // namespace stackrig
