#pragma once

#include "trials/engine_launcher.hpp"
#include "trials/exposure/program.hpp"

namespace stackrig {

/// Since Linux 6.3, systemd applies MemoryDenyWriteExecute= with a flag that cannot be read from
/// outside a process, so a stand-in lacks it. No process can shed that flag. So where the setting
/// is in force on a unit from which the engine descends, the probe is launched under it for real,
/// and answers in the stand-in's place. Where the engine's descent is not known, the answers become
/// unknown.
void correct_for_write_execute(Observations& copied, Rig& rig, const LaunchRequest& request,
                               const Attempt& attempt);

/// The kinds of socket that SocketBindDeny= names, as in "ipv4:udp".
inline const Strings socket_kinds{"ipv4:tcp", "ipv4:udp", "ipv6:tcp", "ipv6:udp"};

/// Whether a process in the cgroup may bind each kind, under the name "bind:KIND". The rule is the
/// cgroup's, which a stand-in does not join. So a child of the rig joins it for a moment, and binds
/// a free port on which it never listens.
Observations probe_binds(const std::string& cgroup);

} // namespace stackrig
