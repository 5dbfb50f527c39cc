#pragma once

#include "host/cgroups.hpp"
#include "host/process.hpp"
#include "layers/filter.hpp"

namespace stackrig {

/// What one thread carries of each layer. Most of it is the thread's own, not its process's.
struct Posture {
    pid_t id = 0;
    std::string name;
    /// Layers that could not be read. Their fields below mean nothing.
    std::set<LayerId> unread;

    struct Seccomp {
        int mode = 0;
        int count = 0;
        /// Nothing if they were not read.
        std::optional<SeenFilters> filters;
    } seccomp;

    std::string apparmor;

    struct SELinux {
        std::string context;
        bool confines = false;
    } selinux;

    struct UserNs {
        /// How many namespaces below the rig's it is.
        int depth = 0;
        std::vector<IdRange> map;
    } user_ns;

    struct Capabilities {
        CapabilitySet bounding = 0;
        CapabilitySet effective = 0;
        /// Every one that it has, or could get back at exec.
        CapabilitySet reachable = 0;
    } capabilities;

    bool no_new_privs = false;
    std::optional<PidsHierarchy::Limit> pids;
};

using Threads = std::vector<Posture>;

struct ProcessPosture {
    pid_t pid = 0;
    std::string command;
    Threads threads;
    /// As `units_cgroups` gives them, for an engine process.
    Strings cgroups = {};
};

/// Reads every thread but the kernel's helpers. Nothing if the process has ended.
std::optional<ProcessPosture> read_posture(const Process& process);

Threads threads_of(const std::vector<ProcessPosture>& postures);

} // namespace stackrig
