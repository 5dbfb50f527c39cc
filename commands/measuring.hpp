#pragma once

#include "commands/lab_flags.hpp"
#include "commands/remote/on_hosts.hpp"
#include "commands/report_files.hpp"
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
};

/// The flags that they share, with a subcommand's own among them. A checkpoint is found by these
/// words, so the order and spelling of those that reach results must stay as they are.
FlagTable measuring_flags(MeasureOptions& options, const FlagTable& own);

/// The subcommand as the user gave it, to be spelt again from its one table of flags.
template <typename Options>
Invocation invocation_of(Measurement subcommand, const Options& options,
                         FlagTable (*flags)(Options&)) {
    const auto spell = [=](const Request& request, Flag::Reach reach, const PathMap& there) {
        Options given = options;
        given.request = request;
        given.workloads = {request.workload};
        Options defaults;
        return spell_flags(flags(given), flags(defaults), reach, there);
    };
    return {.subcommand = subcommand,
            .recorded =
                [=](const Request& request) { return spell(request, Flag::Reach::results, {}); },
            .passed =
                [=](const Request& request, const Remote& remote) {
                    return spell(request, Flag::Reach::other_hosts,
                                 [&](const std::string& path) { return remote.there(path); });
                }};
}

/// Checks all that can be checked before anything starts. Throws InputError.
Plan plan_for(const MeasureOptions& options, const Invocation& invocation,
              PolicyUse use = PolicyUse::each_alone);

/// Announces each on the host where the user is.
void warn(const Plan& plan, const Strings& warnings);

/// For a subcommand whose verdict is about one stack on one engine. Throws InputError if the plan
/// has more, or if that engine would ignore a flag that says what to measure.
void require_one_stack(const Plan& plan, const std::string& subcommand);

/// What a dry run prints: the answer of the host that would measure, which is `here` on that host.
std::string dry_run_text(const Plan& plan, const MeasureOptions& options,
                         const Invocation& invocation, const std::function<std::string()>& here);

/// For a verdict on one stack: the answers of the hosts or labs that were named, or else `here`'s.
HostAnswers check_where_asked(const Plan& plan, const MeasureOptions& options,
                              const Invocation& invocation,
                              const std::function<MeasureResult()>& here);

/// Writes the results and the reports that were asked for, and prints the view.
[[nodiscard]] ExitCode deliver_with_reports(const Results& results, const MeasureOptions& options,
                                            const std::function<std::string()>& view);

/// Answers the rig that asked for this run, which alone knows what to call this host.
ExitCode answer_caller(const MeasureResult& measured);

} // namespace stackrig
