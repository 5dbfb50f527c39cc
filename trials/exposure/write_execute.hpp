#pragma once

#include "trials/engine_launcher.hpp"
#include "trials/exposure/observations.hpp"

namespace stackrig {

/// Since Linux 6.3, systemd applies MemoryDenyWriteExecute= with a flag that cannot be read from
/// outside a process, so a stand-in lacks it. No process can shed that flag. So where the setting
/// is in force on a unit from which the engine descends, the probe is launched under it for real,
/// and answers in the stand-in's place. Where the engine's descent is not known, the answers become
/// unknown.
void correct_for_write_execute(Observations& copied, Rig& rig, const LaunchRequest& request,
                               const Attempt& attempt);

} // namespace stackrig
