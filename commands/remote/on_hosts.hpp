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

inline HostAnswers one_answer(MeasureResult measured) {
    return {.answers = {std::move(measured.results)}, .failures = std::move(measured.failures)};
}

/// Each host takes its turn, whatever became of the one before. Results name it as the user did.
HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);
HostAnswers check_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);

MeasureResult tighten_on_host(const Invocation& invocation, const Plan& plan,
                              const std::string& host, const fs::path& out);
std::string describe_plan_on_hosts(const Invocation& invocation, const Plan& plan,
                                   const Strings& hosts);

} // namespace stackrig
