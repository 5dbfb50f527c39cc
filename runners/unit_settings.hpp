#pragma once

#include "engines/unit_export.hpp"

namespace stackrig {

/// What systemd would ignore of the settings, in its own words. It writes them to `file`.
Expected<> verify_unit_settings(const SettingsRule& rule, const fs::path& file);

} // namespace stackrig
