#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// Measures in the lab. The SELinux boot supplies that column, and the AppArmor boot the rest.
Results measure_in_lab(const Plan& plan);

/// Runs a subcommand on one boot of the lab, with the plan's files, and returns its results.
Results results_from_lab(const std::string& subcommand, const Plan& plan, const Request& request,
                         bool selinux);

/// What a dry run in the lab prints.
std::string describe_plan_in_lab(const Plan& plan);

} // namespace stackrig
