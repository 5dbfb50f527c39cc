#pragma once

#include "commands/remote/remote_run.hpp"

namespace stackrig {

/// Measures in the lab. The SELinux boot supplies that column, and the AppArmor boot the rest.
MeasureResult measure_in_lab(const Invocation& invocation, const Plan& plan);

/// These take one boot: SELinux's if the plan has that LSM alone, and else AppArmor's.
MeasureResult check_in_lab(const Invocation& invocation, const Plan& plan);
MeasureResult tighten_in_lab(const Invocation& invocation, const Plan& plan, const fs::path& out);

/// What a dry run in the lab prints.
std::string describe_plan_in_lab(const Invocation& invocation, const Plan& plan);

} // namespace stackrig
