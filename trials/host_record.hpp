#pragma once

#include "results/results.hpp"

namespace stackrig {

/// This host, as of now.
HostRecord describe_host();

PolicyRecord policy_record(const Policy& policy);

} // namespace stackrig
