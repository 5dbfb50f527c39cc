#pragma once

#include "matrices/measurement.hpp"

namespace stackrig {

/// Tries each layer by itself on this host, and puts the host back.
MeasureResult measure(Plan plan);

} // namespace stackrig
