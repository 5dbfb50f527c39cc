#pragma once

#include "host/expected.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// Runs the probe in a new process that has a live thread's namespaces, root, credentials, label,
/// filters and pids limit, and returns what it printed. It refuses if that process's posture then
/// differs from the thread's. `id` names its cgroup.
Expected<std::string> run_stand_in(const Thread& thread, Strings arguments, const std::string& id);

/// Whether a stand-in for `wider` would find open all that one for `narrower` would.
bool stands_for(const Posture& wider, const Posture& narrower);

} // namespace stackrig
