#pragma once

#include "matrices/measurement.hpp"

namespace stackrig {

/// The plan with no policy: its engines at their defaults.
Plan without_policies(Plan plan);

/// Probes each engine, and again under the plan's policies all together, if it has any. Those are
/// tried as a check tries them, on the engine's first route where several could take them.
MeasureResult probe_engines(Plan plan);

} // namespace stackrig
