#pragma once

#include "host/journal.hpp"

namespace stackrig {

// A service may refuse to stop until it has saved its data, and the rig's own policy may be what
// keeps it from saving. So these never kill one. When a stop drags on, they lift what the rig has
// put on the service, and say so. If it has not stopped by the timeout, or by the next Ctrl-C,
// they throw an UndoError that says what to do.

/// How long a stop that is not on trial may take before the rig lifts its policy.
inline constexpr Seconds usual_grace{10};

struct Stopped {
    JobResult job;
    /// What the rig had to do before the service would stop.
    Strings relief = {};
};

Stopped stop_service(const Journal& journal, const std::string& unit, Milliseconds timeout,
                     Milliseconds grace = usual_grace);

/// The result is `pending` if the service is still starting at the timeout.
JobResult restart_service(const Journal& journal, const std::string& unit, Milliseconds timeout);

/// The active units that would stop with this one, and not start with it again.
Strings dependants_of(const std::string& unit, ServiceManager& services = host_services());

} // namespace stackrig
