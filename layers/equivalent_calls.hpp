#pragma once

#include "layers/syscalls.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// The calls whose work io_uring can do, where no filter sees it.
const Strings& io_uring_operations();
/// The other calls that can do all of its work.
Strings twins_of(const std::string& call);

/// It may, unless the host has switched io_uring off or the thread's filters are known to refuse
/// it.
bool may_use_io_uring(const Posture& thread);

/// Whether refusing these calls takes anything from the thread. A call counts if this kernel
/// implements it, and the thread is left with no other way to the same end.
bool takes_something_away(const CallSet& forbidden, const Posture& thread);

} // namespace stackrig
