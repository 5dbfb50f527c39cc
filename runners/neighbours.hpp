#pragma once

#include "engines/engine.hpp"
#include "host/expected.hpp"

namespace stackrig {

/// Why the engine's host-wide routes must be left alone: by its own account, sandboxes are
/// running that the rig did not start.
Expected<> check_no_neighbours(const Engine& engine, const std::string& run_id);

/// The same for a service, going by its processes: containers or VMs that a restart would touch.
Expected<> check_no_sandboxes(const std::string& unit);

} // namespace stackrig
