#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// Tries each layer by itself on this host, and puts the host back.
Results measure(const Plan& plan);

} // namespace stackrig
