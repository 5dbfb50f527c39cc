#pragma once

#include "engines/engine_process.hpp"
#include "host/tracer.hpp"

namespace stackrig {

/// The readings of a command, all of whose processes are engine processes.
class TracedReadings {
public:
    explicit TracedReadings(std::vector<Reading>& readings) : readings_(readings) {}

    void take(const Tracer::Stop& stop);
    /// Reads processes that are not traced, without stopping them.
    void sample(const std::vector<Process>& processes);

private:
    void keep(ProcessPosture process, bool settled);

    std::vector<Reading>& readings_;
    /// What each reading holds. A long life must not fill the memory, so none is kept twice.
    std::vector<std::tuple<bool, ThreadKinds, Strings>> kept_;
    /// No filter is ever removed, so those at the first exec are on every descendant.
    std::optional<SeenFilters> inherited_filters_;
    std::map<pid_t, std::pair<ThreadKinds, Clock::time_point>> unchanged_since_;
};

} // namespace stackrig
