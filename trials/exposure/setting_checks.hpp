#pragma once

#include "engines/route.hpp"
#include "evidence/evidence.hpp"
#include "layers/thread.hpp"
#include "trials/exposure/program.hpp"

namespace stackrig {

/// Nothing if the rig has no check for the key, or for the value that the rule gives it.
std::optional<SettingState> state_of_setting(const SettingsRule& rule, const std::string& key,
                                             const Observations& seen, const Threads& threads);

bool has_setting(const Stack& stack, const std::string& key);

/// The paths that the probe must look at, to check the stack's settings.
Strings paths_named_in(const Stack& stack);

/// The key that is known to close the probe, or else "settings".
std::string setting_behind(const SettingsRule& rule, const std::string& probe);

} // namespace stackrig
