#pragma once

#include "engines/engine.hpp"
#include "host/process.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// The file that a process runs, which need not be one that the engine file names.
struct RunningProgram {
    /// Its path on the host, or its file name if no path there leads to it.
    std::string name;
    /// Set if it has no such path, since it may be gone when the process is.
    std::optional<std::string> known_hash = {};

    /// The SHA-256. Empty if the file cannot be read.
    [[nodiscard]] std::string hash() const;
};

/// Nothing if the process has ended.
std::optional<RunningProgram> running_program(const Process& process);

/// One look at a sandbox from the host.
struct Reading {
    /// Every process that matches the engine file.
    std::vector<ProcessPosture> engine;
    /// The workload's shell, if the host can see it and it is no engine process.
    std::vector<ProcessPosture> workload = {};
    /// The rest, such as a gofer or a shim. They prove nothing about the engine.
    std::vector<ProcessPosture> helpers = {};
    /// Whether the workload's shell is among these.
    bool saw_workload = true;
    /// Whether the workload runs on a kernel of its own, where the host's layers do not bind it.
    bool in_guest = false;
    /// False at an exec, after which a program may still be setting itself up.
    bool settled = true;
    /// Those of the engine processes, but for the workload's shell.
    std::vector<RunningProgram> programs = {};
    /// Whether the engine process is confined as the workload is, and has no guest.
    bool of_container = false;
};

struct SandboxQuery {
    std::string id;
    fs::path directory;
    /// The rig's own processes above the launch.
    std::vector<pid_t> keepers;
    /// A part of what the workload's shell runs.
    std::string script;
    bool with_filters = true;
    /// Reading a filter stops its thread, so the helpers' are read only once.
    bool with_helpers_filters = false;
};

bool matches(const ProcessMatch& match, const Process& process);
/// The first of the engine's matches that any of them meets, or else its last. Null if it has none.
const ProcessMatch* first_match_among(const Engine& engine, const std::vector<Process>& processes);

/// Reads this sandbox's processes, and no neighbour's.
Reading read_sandbox(const Engine& engine, const SandboxQuery& query);

/// The processes of a running service, and their descendants.
std::vector<Process> processes_of_service(const std::string& unit);

} // namespace stackrig
