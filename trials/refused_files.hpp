#pragma once

#include "evidence/evidence.hpp"
#include "host/watcher.h"
#include "layers/thread.hpp"

namespace stackrig {

/// What the paths of one launch's failed calls are on the host.
class RefusedFiles {
public:
    /// Notes which paths of the host's have been mounted in the thread's own root.
    void note_mounts(const Thread& thread);

    [[nodiscard]] Refusal::File kind_of(const WatcherEvent& call) const;
    /// Whether the host has had the path all along, so that a mount must have hidden it.
    [[nodiscard]] bool is_hidden(const WatcherEvent& call) const;

private:
    /// The null device is no file that could be missed.
    [[nodiscard]] bool is_older(const std::string& path) const;

    /// Each point, with the host's path. A mount that is left out hides the kernel's files too.
    std::set<std::pair<std::string, std::string>> bound_ = {
        {"/dev", "/dev"}, {"/proc", "/proc"}, {"/sys", "/sys"}};
    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
};

} // namespace stackrig
