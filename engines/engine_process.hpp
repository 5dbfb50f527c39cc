#pragma once

#include "engines/engine.hpp"
#include "host/process_tree.hpp"
#include "layers/posture.hpp"

namespace stackrig {

/// One look at a sandbox from the host.
struct Reading {
    /// Every process that matches the engine file.
    std::vector<ProcessPosture> engine;
    /// The rest, such as a gofer or a shim. They prove nothing about the engine.
    std::vector<ProcessPosture> helpers;
};

struct SandboxQuery {
    std::string id;
    fs::path directory;
    /// The rig's own processes above the launch.
    std::vector<pid_t> keepers;
    bool with_filters = false;
    bool with_helpers = true;
};

/// Reads this sandbox's processes, and no neighbour's.
Reading read_sandbox(const Engine& engine, const SandboxQuery& query);

/// The processes of a running service, and their descendants.
std::vector<Process> processes_of_service(const std::string& unit);

} // namespace stackrig
