#pragma once

#include "commands/remote/host_answers.hpp"
#include "lab/system.hpp"

namespace stackrig {

using LabSystems = std::vector<LabSystem>;

/// Measures on each system. Of a suite, the SELinux boot supplies that column, and the AppArmor
/// boot the rest. Results call a boot "lab/LSM", or "SUITE/LSM" if there are several suites.
HostAnswers measure_in_labs(const Invocation& invocation, const Plan& plan,
                            const LabSystems& systems);

/// These take one boot of a suite: SELinux's if the plan has that LSM alone, and else AppArmor's.
HostAnswers check_in_labs(const Invocation& invocation, const Plan& plan,
                          const LabSystems& systems);
MeasureResult tighten_in_lab(const Invocation& invocation, const Plan& plan,
                             const LabSystem& system, const fs::path& out);

/// What a dry run in the lab prints.
std::string describe_plan_in_labs(const Invocation& invocation, const Plan& plan,
                                  const LabSystems& systems);

} // namespace stackrig
