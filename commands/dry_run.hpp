#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// Each edit, restart and command that the plan could come to. It changes nothing.
std::string describe_plan(const Plan& plan);

} // namespace stackrig
