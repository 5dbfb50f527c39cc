#pragma once

#include "trials/sandbox.hpp"

#include <map>

namespace stackrig {

/// The events that a service is put through besides its start and relaunch.
struct LifePlan {
    std::vector<LifeEvent> events;
    /// Those that are left out, each with its reason.
    std::map<LifeEvent, std::string> untried;
};

/// Those that could harm a service are tried only in the lab.
LifePlan plan_life(const std::string& unit);

/// Runs the health check until it passes. systemd calls most services started before they can
/// answer.
Attempt await_service(Rig& rig, const LaunchSpec& spec);

/// Takes a service that has passed `started` through the request's events and a relaunch, with the
/// health check after each. It ends at the first that fails.
Attempt live_through(Rig& rig, const LaunchSpec& spec, Attempt started);

} // namespace stackrig
