#pragma once

#include "host/journal.hpp"

#include <map>
#include <set>

namespace stackrig {

/// What the rig has put on a running service that the kernel lets it take off again: its own
/// AppArmor profiles, its own SELinux domains and its limit on tasks. The journal says what is the
/// rig's. A filter, a dropped capability and a mount stay for as long as the process does.
class Relief {
public:
    /// It only looks.
    Relief(const Journal& journal, const std::string& unit);

    /// What `lift` does, in words. Empty if there is nothing to lift.
    [[nodiscard]] const Strings& actions() const { return actions_; }
    void lift();
    /// For the trials to come. If it is never called, the journal still takes all of it away.
    void put_back();

private:
    void note_labels(const Process& process, const std::vector<undo::Step>& steps);

    const Journal& journal_;
    Strings actions_;
    Strings profiles_;
    std::set<std::string> profile_sources_;
    /// Each with the directory of its module.
    std::map<std::string, fs::path> domains_;
    std::vector<Journal::Entry> permissive_modules_;
    std::optional<fs::path> pids_max_;
};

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
