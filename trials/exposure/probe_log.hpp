#pragma once

#include "engines/route.hpp"
#include "trials/exposure/observations.hpp"

namespace stackrig {

/// What the probe has shown of one engine so far.
struct ProbeLog {
    /// With no stack, by the runner of the launch.
    std::map<Runner, ProbeRun> baselines;
    /// Under each stack that a trial has passed, by the names of its layers.
    std::map<Strings, ProbeRun> stacks;
    /// Whether a process that a route reaches confines itself with Landlock, by the route's name.
    std::map<std::string, bool> uses_landlock;
    /// For its results.
    std::vector<Exposure> exposure;
    Strings gaps;
};

/// A launch for the probe with no stack, and one with. Both are empty where none was made.
struct ProbePair {
    ProbeRun before;
    ProbeRun after;
};

} // namespace stackrig
