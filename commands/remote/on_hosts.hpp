#pragma once

#include "commands/remote/remote_run.hpp"

namespace stackrig {

/// What came of asking several hosts.
struct HostAnswers {
    std::vector<Results> answers;
    /// For each host that gave none, why.
    Strings failures;
    bool undo_failed = false;
};

inline HostAnswers one_answer(Results results) {
    return {.answers = {std::move(results)}, .failures = {}};
}

/// Each host takes its turn, whatever became of the one before. Results name it as the user did.
HostAnswers measure_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);
HostAnswers check_on_hosts(const Invocation& invocation, const Plan& plan, const Strings& hosts);

Results tighten_on_host(const Invocation& invocation, const Plan& plan, const std::string& host,
                        const fs::path& out);
std::string describe_plan_on_hosts(const Invocation& invocation, const Plan& plan,
                                   const Strings& hosts);

} // namespace stackrig
