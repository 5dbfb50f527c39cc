#pragma once

#include "host/error.hpp"
#include "host/watcher.h"

#include <cstdint>
#include <functional>
#include <string_view>

namespace stackrig {

/// Has the kernel log what processes do, from the first call until the rig ends. Children that are
/// forked later share the log. A failure says how to get the events.
const Expected<>& watch_host();

/// A place in that log, which starts at its end.
class EventLog {
public:
    EventLog();

    /// Hands over the events that have come. Call it often enough that the log does not wrap.
    void read(const std::function<void(const WatcherEvent&)>& take);
    /// False if events were lost, or this host gives the rig none.
    [[nodiscard]] bool is_whole() const;

    /// The kernel tells of a thread's refusal once. After this it tells of each again.
    static void begin_round();

private:
    std::uint64_t place_ = 0;
    std::uint64_t skipped_runs_ = 0;
    bool has_wrapped_ = false;
};

/// host/watcher.bpf.c, compiled. It is empty for an architecture that the program does not know.
std::string_view watcher_object();

} // namespace stackrig
