#pragma once

#include "layers/thread.hpp"

namespace stackrig {

/// Reads the filters of each thread that has any, stopping it for a moment. /proc shows only how
/// many there are, which does not say whose. A thread that cannot be stopped is left unread.
void read_filters(ProcessPosture& posture);

/// The same, for a thread that this process traces and has stopped.
std::optional<SeenFilters> filters_of_stopped(pid_t thread);

} // namespace stackrig
