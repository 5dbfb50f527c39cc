#pragma once

#include "trials/sandbox.hpp"

namespace stackrig {

/// Starts `spec.concurrent` sandboxes, one after another, and lets their workloads go together once
/// the last is up. It passes only if all do.
Attempt run_sandboxes(Rig& rig, const LaunchSpec& spec);

} // namespace stackrig
