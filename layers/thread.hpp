#pragma once

#include "host/cgroups.hpp"
#include "host/mount_views.hpp"
#include "host/process.hpp"
#include "layers/filter.hpp"
#include "layers/posture.hpp"

namespace stackrig {

/// A thread as it was read: its posture, and what is true of this one launch alone.
struct Thread : Posture {
    pid_t id = 0;
    std::string name;
    /// Whether a process other than the rig traces it.
    bool traced = false;
    /// Nothing if they were not read.
    std::optional<SeenFilters> filters;
    std::optional<PidsHierarchy::Limit> pids;
    /// A digest of its mounts, if it has a namespace of its own.
    std::optional<std::size_t> mount_view;
    /// One of them all, with their sources, or 0.
    std::size_t mount_table = 0;
    /// Null unless it has a mount namespace of its own.
    std::shared_ptr<const BoundPaths> bound;

    void set_filters(const SeenFilters& seen);
};

using Threads = std::vector<Thread>;

struct ProcessPosture {
    pid_t pid = 0;
    /// The file name of its executable.
    std::string program;
    std::string command;
    Threads threads;
    /// As `units_cgroups` gives them, for an engine process.
    Strings cgroups = {};
    bool worker = false;
};

/// A device and an inode.
using Inode = std::pair<dev_t, ino_t>;

/// The namespaces and root directories of the rig and of PID 1, by their links in /proc/PID. An
/// engine is launched by one of the two, so what either has is not its own. The rig adds any that
/// it makes for a launch.
std::map<std::string, std::vector<std::optional<Inode>>>& launchers_inodes();

/// Nothing if it has begun to exit, or is one of the kernel's helpers.
std::optional<Thread> read_thread(const fs::path& folder);
/// Reads every thread but the kernel's helpers. Nothing if the process has ended.
std::optional<ProcessPosture> read_posture(const Process& process);

Threads threads_of(const std::vector<ProcessPosture>& processes);
void add_kinds(ThreadKinds& kinds, Role role, const ProcessPosture& process);

/// Reads the filters of each thread that has any, stopping it for a moment. /proc shows only how
/// many there are, which does not say whose. A thread that cannot be stopped is left unread.
void read_filters(ProcessPosture& posture);

/// The same, for a thread that this process traces and has stopped.
std::optional<SeenFilters> filters_of_stopped(pid_t thread);

} // namespace stackrig
