#pragma once

#include "host/text.hpp"

namespace stackrig {

// Each gives a commented engine file that works as it is, and throws InputError if none can.

/// If the command holds {workload} or {script}, it starts a sandbox that runs that. If not, it is
/// both engine and workload.
std::string scaffold_for_command(const Strings& command);
std::string scaffold_for_unit(const std::string& unit);

} // namespace stackrig
