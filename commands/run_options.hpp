#pragma once

#include "commands/measuring.hpp"

namespace stackrig {

/// What `run` and `probe` are told.
struct RunOptions : MeasureOptions {
    /// Results to hold the run against, and whether the run then takes their place.
    std::string expect;
    bool update = false;
    bool dry_run = false;
};

FlagTable run_flags(RunOptions& options);

/// Read before the run, so that a bad file costs no time. A first --update has nothing to read.
std::optional<Results> expectation_for(const RunOptions& options);

/// Prints what the plan could come to, wherever it would run.
ExitCode print_dry_run(const Plan& plan, const RunOptions& options, const Invocation& invocation);

/// Holds the results against what is expected or puts them in its place, writes them, and prints
/// `view`. `answers` are the same, host by host.
ExitCode deliver_gated(Results results, const HostAnswers& answers, const RunOptions& options,
                       const std::optional<Results>& expected,
                       const std::function<std::string(const Results&)>& view);

} // namespace stackrig
