#pragma once

#include "engines/route.hpp"
#include "layers/thread.hpp"
#include "results/finding.hpp"
#include "trials/exposure/observations.hpp"

namespace stackrig {

/// How the engine's process stands to one of systemd's settings.
struct SettingState {
    /// Of several parts of one setting, the last of these that any part has speaks for it.
    enum class Kind {
        /// The engine's root has nothing that the setting would protect.
        nothing_to_protect,
        met,
        unknown,
        missed
    };
    Kind kind = Kind::unknown;
    /// The probes, paths or IDs that show a miss.
    Strings evidence = {};
    Proof proof = Proof::probed;
};

/// Nothing if the rig has no check for the key, or for the value that the rule gives it.
std::optional<SettingState> state_of_setting(const SettingsRule& rule, const std::string& key,
                                             const Observations& seen, const Threads& threads);

bool has_setting(const Stack& stack, const std::string& key);

/// The paths that the probe must look at, to check the stack's settings.
Strings paths_named_in(const Stack& stack);

/// The key that is known to close the probe, or else "settings".
std::string setting_behind(const SettingsRule& rule, const std::string& probe);

} // namespace stackrig
