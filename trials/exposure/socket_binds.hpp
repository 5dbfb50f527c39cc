#pragma once

#include "trials/exposure/observations.hpp"

namespace stackrig {

/// The kinds of socket that SocketBindDeny= names, as in "ipv4:udp".
inline const Strings socket_kinds{"ipv4:tcp", "ipv4:udp", "ipv6:tcp", "ipv6:udp"};

/// Whether a process in the cgroup may bind each kind, under the name "bind:KIND". The rule is the
/// cgroup's, which a stand-in does not join. So a child of the rig joins it for a moment, and binds
/// a free port on which it never listens.
Observations probe_binds(const std::string& cgroup);

} // namespace stackrig
