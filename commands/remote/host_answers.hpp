#pragma once

#include "commands/remote/remote_run.hpp"

namespace stackrig {

/// What came of asking several hosts.
struct HostAnswers {
    /// One for each host, or none if no host gave results. The cells of a host that gave none are
    /// inconclusive.
    std::vector<Results> answers;
    Failures failures;
};

HostAnswers one_answer(MeasureResult measured);

/// One host's turn.
struct HostQuestion {
    std::string name;
    /// The flags that chose it, for the results.
    Strings flags;
    std::function<MeasureResult()> ask;
};

/// Each host takes its turn, whatever became of the one before.
HostAnswers ask_each(const Invocation& invocation, const Plan& plan,
                     const std::vector<HostQuestion>& questions);

/// Gives each host of the results a new name, made from its old one.
void rename_hosts(Results& results, const std::function<std::string(const std::string&)>& rename);

/// Puts the flags in front of each host's arguments.
void record_flags(Results& results, const Strings& flags);

} // namespace stackrig
