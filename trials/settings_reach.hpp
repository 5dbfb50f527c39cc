#pragma once

#include "trials/exposure/probe_log.hpp"
#include "trials/read_back.hpp"

namespace stackrig {

/// Whether the engine's processes descend from the unit that the route confines. Nothing if their
/// cgroups could not be read.
std::optional<bool> descends_from_unit(const Route& route, const Attempt& attempt);

/// Judges each of a unit's other settings by what the probe has shown of the engine's process, and
/// by where that runs: they bind the processes in the unit's cgroup, and most of them also bind
/// what those start. One that neither speaks for nor against is `unverified`.
ReadBack read_back_settings(const SettingsRule& rule, const Route& route, const Attempt& attempt,
                            const Baseline& baseline, const ProbePair& probed);

} // namespace stackrig
