#pragma once

#include "host/lsm.hpp"

namespace stackrig {

/// The shipped domain that confines nothing. Under a stock policy, engines fail as services.
inline const std::string selinux_base_context = "system_u:system_r:stackrig_base_t:s0";

} // namespace stackrig
