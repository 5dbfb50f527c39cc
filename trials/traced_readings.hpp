#pragma once

#include "engines/engine_process.hpp"
#include "host/tracer.hpp"

namespace stackrig {

/// The readings of a command, all of whose processes are engine processes.
class TracedReadings {
public:
    explicit TracedReadings(std::vector<Reading>& readings) : readings_(readings) {}

    void take(const Tracer::Stop& stop);

private:
    void keep(ProcessPosture process, bool settled);

    std::vector<Reading>& readings_;
    /// What each reading holds. A long life must not fill the memory, so none is kept twice.
    std::vector<std::tuple<bool, ThreadKinds, Strings, std::optional<std::size_t>>> kept_;
};

} // namespace stackrig
