#pragma once

#include "layers/posture.hpp"

#include <map>

namespace stackrig {

/// Threads of one process that carry the same.
struct ThreadGroup {
    int count = 0;
    Strings names;
    /// In words, by layer.
    std::map<std::string, std::string> posture;
    /// Results of the first release lack it.
    std::optional<Posture> carries = {};
};

struct ProcessRecord {
    int pid = 0;
    std::string command;
    std::vector<ThreadGroup> threads;
};

/// One start of a sandbox, for a person who wants to see what happened.
struct LaunchRecord {
    /// "baseline", "trial", "confirm without" or "confirm with".
    std::string purpose;
    /// Whether it ran in the folder that the launch before it left.
    bool relaunch = false;
    std::string runner;
    Strings commands;
    bool passed = false;
    std::string ending;
    std::string output;
    std::string errors;
    std::int64_t milliseconds = 0;
    std::vector<ProcessRecord> processes;
    std::vector<ProcessRecord> helpers;
};

} // namespace stackrig
