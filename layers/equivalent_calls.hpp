#pragma once

#include "layers/syscalls.hpp"

namespace stackrig {

/// Whether refusing these calls takes anything from a process. A call counts if Linux implements
/// it, and no call that does the same work is left.
bool takes_something_away(const CallSet& forbidden);

} // namespace stackrig
