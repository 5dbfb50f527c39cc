#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// What to do if a policy could go on more than one route.
enum class SeveralRoutes { refuse, take_first };

/// What a check of the plan's one engine applies: the first policy of each layer from the rig's own
/// files, and all of the operator's, each on the route where it would be deployed. Throws
/// InputError if that route is not clear.
Stack deployed_stack(const Plan& plan, SeveralRoutes several = SeveralRoutes::refuse);

} // namespace stackrig
