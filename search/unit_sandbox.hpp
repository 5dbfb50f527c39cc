#pragma once

#include "host/systemd.hpp"
#include "search/usage.hpp"

namespace stackrig {

/// One of systemd's sandbox settings, as it might suit an engine.
struct SettingChoices {
    std::string key;
    /// Strictest first. Each has the setting's lines, and those of any that must come with it.
    std::vector<SettingsRule> values;
    /// Why there are none.
    std::string why_none = {};
};

struct SandboxBrief {
    const Usage& usage;
    /// What the unit has already, which is never loosened.
    UnitProperties unit;
    /// The directories of its state and logs, which it may write whether or not it was seen to.
    Strings own_directories;
    /// The devices that its unit allows, which this host may lack.
    Strings own_devices = {};
    /// Whether it builds sandboxes, whose code would inherit the settings.
    bool runs_any_code = false;
};

/// The settings that are worth a trial, in the order in which to add them.
std::vector<SettingChoices> sandbox_settings(const SandboxBrief& brief);

} // namespace stackrig
