#pragma once

#include "inspect/running_sandboxes.hpp"
#include "results/results.hpp"

namespace stackrig {

/// What running processes carry, as cells, each with a trial for the policies of its layer. Unless
/// it is asked for the filters, it only reads /proc. One that has ended meanwhile is left out.
Results audit(const std::vector<RunningSandbox>& sandboxes, const std::vector<Policy>& policies,
              bool with_filters);

} // namespace stackrig
