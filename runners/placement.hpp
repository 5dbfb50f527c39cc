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

/// What one installs to put the stack on: its policy file, and a file for each route in that
/// route's own format. Files that name each other do so by their paths in `folder`.
std::vector<FileContent> deployment_files(const Stack& stack, const fs::path& folder,
                                          const std::string& oci_spec);

/// The stack as it reads from those files. Where systemd applies a layer, it gets the drop-in's own
/// lines.
Stack as_written(Stack stack, const fs::path& folder);

/// What an operator sets for one placement, and where, in a line for each place.
Strings deployment_lines(const Placement& placement, const std::string& oci_spec);

/// INSTALL.txt, with the commands to roll the stack out, verify it and roll it back, and for each
/// drop-in one that only logs. The commands are to be run in `folder`.
std::vector<FileContent> rollout_files(const Engine& engine, const Stack& stack,
                                       const fs::path& folder, const std::string& oci_spec);

} // namespace stackrig
