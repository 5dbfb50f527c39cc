#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// This host, as of now.
HostRecord describe_host();

/// This host, with what the plan asks of it.
HostRecord describe_host(const Plan& plan);

} // namespace stackrig
