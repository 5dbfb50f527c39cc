#pragma once

#include "host/process.hpp"

namespace stackrig {

/// Each launch has this in its environment, set to its ID.
inline constexpr std::string_view id_variable = "STACKRIG_SANDBOX=";

/// How to tell one sandbox's processes from their neighbours, which may have the same names.
struct TreeRoots {
    /// A process belongs if one of these is in its cgroup's path, or starts its `id_variable`.
    Strings ids;
    /// These belong too.
    std::vector<pid_t> ancestors = {};
    /// Also take a process that has an ID on its command line, as a daemon's child may. That is
    /// enough to read it, and never enough to kill it.
    bool by_command_line = false;
};

/// The live processes that belong, and all their descendants. The caller is never one.
std::vector<Process> find_process_tree(const TreeRoots& roots);

/// The cgroup that systemd has the process in, and then its parent's and so on. Nothing where no
/// systemd runs.
Strings units_cgroups(const Process& process);

/// Kills the process tree of `id` and removes its cgroups. Throws Error if anything stays.
void sweep(const std::string& id);

} // namespace stackrig
