#pragma once

#include "matrices/measurement.hpp"

namespace stackrig {

/// Finds the tightest stack under which the plan's one engine works, and writes it to `folder`
/// with report.txt. The results are those of a last trial of the policy file that it wrote.
MeasureResult tighten(Plan plan, const fs::path& folder, int sandboxes);

} // namespace stackrig
