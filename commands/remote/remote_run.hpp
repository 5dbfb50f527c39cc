#pragma once

#include "commands/remote/site.hpp"
#include "matrices/measurement.hpp"

namespace stackrig {

/// A subcommand as the user gave it, which can be spelt for its request or for a part of that.
struct Invocation {
    Measurement subcommand;
    /// The flags that results record.
    std::function<Strings(const Request&)> recorded;
    /// The flags that ask the rig on another host for the same, with paths as they are there.
    std::function<Strings(const Request&, const Remote&)> passed;
};

/// What came of asking one or several hosts.
struct HostAnswers {
    /// One for each host, or none if no host gave results. The cells of a host that gave none are
    /// inconclusive.
    std::vector<Results> answers;
    Failures failures;
};

/// Carries the plan's files to each site in turn, whatever became of the one before, and has the
/// rig there take it. If there is an `out`, that folder is brought back.
HostAnswers ask_sites(const Sites& sites, const Invocation& invocation, const Plan& plan,
                      const fs::path& out);

/// What a dry run there prints.
std::string dry_run_on(const Site& site, const Invocation& invocation, const Plan& plan);

} // namespace stackrig
