#pragma once

#include "host/process.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// What the host's sandboxes share with each other. That is not the host's, so a posture alone
/// takes it for the sandbox's own.
class Neighbours {
public:
    Neighbours();

    /// Notes which of its namespaces no other sandbox has, and takes a mount of an unnamed volume
    /// for its own if no other has that.
    void note_in(ProcessPosture& process) const;

private:
    [[nodiscard]] bool is_shared(const std::string& thing) const;

    /// For each namespace and each mounted directory: the cgroups of the sandboxes that have it.
    std::map<std::string, std::set<std::string>> holders_;
};

} // namespace stackrig
