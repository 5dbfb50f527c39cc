#pragma once

#include "trials/read_back.hpp"

namespace stackrig {

/// A unit's other settings bind the processes in its cgroup, and most of them also bind what those
/// start. Where the engine process is within that, they are `unverified`.
ReadBack read_back_settings(const SettingsRule& rule, const Route& route, const Attempt& attempt);

} // namespace stackrig
