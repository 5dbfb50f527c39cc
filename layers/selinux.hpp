#pragma once

#include <string>

namespace stackrig {

/// The shipped domain that confines nothing. Under a stock policy, engines fail as services.
inline const std::string selinux_base_context = "system_u:system_r:stackrig_base_t:s0";

/// The third field of a context, or nothing if it has none.
std::string selinux_type(const std::string& context);

} // namespace stackrig
