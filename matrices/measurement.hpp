#pragma once

#include "matrices/plan.hpp"

#include <exception>

namespace stackrig {

/// Errors that are reported once the results are written, since they must not cost the results.
using Failures = std::vector<std::exception_ptr>;

struct MeasureResult {
    Results results;
    Failures failures = {};
};

/// Readies this host for the plan, runs `work`, which fills `results`, and puts the host back. If
/// an undo fails once the work has begun, it returns that error and leaves `results` whole.
Failures with_plan(Plan& plan, Results& results, const std::function<void(Rig&)>& work);

/// Adds an inconclusive cell for each of the plan's that `results` lack, so that none is taken for
/// a pass. `results` have one host.
void add_unmeasured(Results& results, const Plan& plan, const std::string& why);

} // namespace stackrig
