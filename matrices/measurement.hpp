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

/// Readies this host for the plan, runs `work`, which fills the results, puts the host back, and
/// has the results judged. An undo that fails once the work has begun leaves them whole.
MeasureResult with_plan(Plan& plan, Measurement command,
                        const std::function<void(Rig&, Results&)>& work);

/// Adds an inconclusive cell for each of the plan's that `results` lack, so that none is taken for
/// a pass. `results` have one host.
void add_unmeasured(Results& results, const Plan& plan, const std::string& why);

/// Tries each layer by itself on this host, and puts the host back.
MeasureResult measure(Plan plan);

} // namespace stackrig
