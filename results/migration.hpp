#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Version 0.1.0 kept some things in sentences or names alone. This turns those into data, and is
/// the one place that reads any.
void migrate(Results& results);

} // namespace stackrig
