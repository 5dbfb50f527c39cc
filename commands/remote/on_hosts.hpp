#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// What came of asking several hosts.
struct HostAnswers {
    std::vector<Results> answers;
    /// For each host that gave none, why.
    Strings failures;
    bool undo_failed = false;
};

/// Each host takes its turn, whatever became of the one before. Results name it as the user did.
HostAnswers measure_on_hosts(const Plan& plan, const Strings& hosts);
HostAnswers check_on_hosts(const Plan& plan, const Strings& hosts);

Results tighten_on_host(const Plan& plan, const std::string& host, const fs::path& folder,
                        int sandboxes);
std::string describe_plan_on_hosts(const Plan& plan, const Strings& hosts);

} // namespace stackrig
