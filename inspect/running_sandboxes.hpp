#pragma once

#include "engines/engine.hpp"
#include "host/process.hpp"

#include <map>
#include <set>

namespace stackrig {

struct RunningSandbox {
    /// "other" if no engine file knows it.
    std::string engine;
    /// As its owner knows it.
    std::string name;
    /// Of its engine process.
    pid_t pid = 0;
    /// Whether that runs the code on a kernel of its own, as a VMM does.
    bool has_guest = false;
    /// The processes that serve it the host's files, as gVisor's gofer does.
    std::vector<pid_t> helpers = {};
    /// Its other processes: those that it has started, and those that have joined it.
    std::vector<pid_t> members = {};
    Strings signatures = {};
    /// For a process of a service: `traceless_settings_of` its unit.
    std::map<std::string, std::string> settings = {};
};

struct RunningOnHost {
    std::vector<RunningSandbox> sandboxes;
    /// Those of the processes that are in none.
    std::set<std::string> other_signatures = {};
};

/// The sandboxes that run on this host, each once, in order of engine and name. The caller's own is
/// left out, and one that is starting is waited for. An engine's `names` command runs only if one
/// of its sandboxes was found.
RunningOnHost find_running_sandboxes(const std::vector<Engine>& engines);

/// Fills in whether each of these runs a guest, and its helpers. No command is run.
std::vector<RunningSandbox> describe_running(std::vector<Engine> engines,
                                             std::vector<RunningSandbox> chosen);

} // namespace stackrig
