#pragma once

#include "trials/read_back.hpp"

namespace stackrig {

/// A unit's other settings bind the processes in its cgroup, and most of them also bind what those
/// start. If the engine process is beyond that, this gives the trial's outcome.
std::optional<ReadBack> beyond_settings(const SettingsRule& rule, const Route& route,
                                        const Attempt& attempt);

} // namespace stackrig
