#pragma once

#include "matrices/measurement.hpp"

namespace stackrig {

/// Tries each layer by itself on this host, and puts the host back.
Measurement measure(Plan plan);

} // namespace stackrig
