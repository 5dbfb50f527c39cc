#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// This host, as of now.
HostRecord describe_host();

PolicyRecord policy_record(const Policy& policy);

/// This host, with what the plan asks of it.
HostRecord describe_host(const Plan& plan, Measurement command);

} // namespace stackrig
