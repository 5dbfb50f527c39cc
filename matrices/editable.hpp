#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// Throws InputError if a daemon's config that the plan would edit is not fit for it.
void check_editable(const Plan& plan);

} // namespace stackrig
