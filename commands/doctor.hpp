#pragma once

#include "results/reports/listing.hpp"

namespace stackrig {

/// What this host can measure, and how to get the rest. It changes nothing.
std::vector<Section> examine_host();

/// The shipped engines, policies and matrices, and the layers and runners.
std::vector<Section> list_shipped();

} // namespace stackrig
