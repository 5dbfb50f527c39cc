#pragma once

#include <array>
#include <cstddef>

namespace stackrig {

/// What has just happened to an engine when its workload runs. A service goes through them in this
/// order.
enum class LifeEvent { start, reload, log_rotation, crash, first_start, relaunch };

inline const char* phrase_for(LifeEvent event) {
    constexpr std::array phrases{"a start and its work", "a reload",
                                 "log rotation",         "a start after a crash",
                                 "a first start",        "a stop and a new start"};
    return phrases.at(static_cast<std::size_t>(event));
}

} // namespace stackrig
