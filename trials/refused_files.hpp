#pragma once

#include "evidence/evidence.hpp"
#include "host/watcher.h"

namespace stackrig {

/// What the paths of one launch's failed calls are on the host.
class RefusedFiles {
public:
    /// Notes which paths of the host's are covered in the thread's own root.
    void note_covers(const Posture& thread);

    [[nodiscard]] Refusal::File kind_of(const WatcherEvent& call) const;
    /// Whether the host has had the path all along, so that a mount must have hidden it.
    [[nodiscard]] bool is_hidden(const WatcherEvent& call) const;

private:
    /// The null device is no file that could be missed.
    [[nodiscard]] bool is_older(const std::string& path) const;

    /// The host's path under each cover. A mount that is left out hides the kernel's files too.
    std::map<std::string, std::string> covers_ = {
        {"/dev", "/dev"}, {"/proc", "/proc"}, {"/sys", "/sys"}};
    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
};

} // namespace stackrig
