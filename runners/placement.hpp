#pragma once

#include "engines/engine.hpp"
#include "engines/unit_export.hpp"
#include "host/error.hpp"

namespace stackrig {

Strings layers_in(const Stack& stack);
bool has_layer(const Stack& stack, LayerId layer);

/// The runner of a launch route that the user has not chosen one for.
Runner default_launcher();

/// Why the runner cannot apply it on this host, with the fix.
Expected<> runner_supports(const Placement& placement);

/// What systemd would ignore of the settings, in its own words. It writes them to `file`.
Expected<> verify_unit_settings(const SettingsRule& rule, const fs::path& file);

} // namespace stackrig
