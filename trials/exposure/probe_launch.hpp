#pragma once

#include "trials/engine_launcher.hpp"
#include "trials/exposure/program.hpp"

namespace stackrig {

/// Launches the engine with the probe as its workload, and meanwhile runs a stand-in for its
/// threads. A command or a service takes no workload, so it is launched as in a trial. `baseline`
/// is the same launch with no stack, unless this is that one.
ProbeRun launch_probe(Rig& rig, const Engine& engine, EngineLauncher& launcher,
                      LaunchRequest request, const Strings& paths, const ProbeRun* baseline);

} // namespace stackrig
