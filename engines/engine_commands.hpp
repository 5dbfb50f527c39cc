#pragma once

#include "engines/engine.hpp"
#include "policies/document.hpp"

namespace stackrig {

/// The placeholders that are the same for all of a run's commands.
inline const Strings run_placeholders{"run-id", "engine-args"};

/// The placeholders that the rig fills for every sandbox.
inline const Strings sandbox_placeholders{"id",  "dir",    "rootfs",   "image",
                                          "tap", "kernel", "initramfs"};

Strings with(Strings names, const Strings& more);

/// Fails unless `text` holds only these placeholders.
void check_placeholders(const Node& node, const std::string& text, const Strings& placeholders);

/// Empty if the table lacks the key.
Template read_template(const Node& table, std::string_view key, const Strings& placeholders);

/// Reads an engine file's [commands]. Those that belong to no one sandbox may use only `constants`.
void read_commands(const Node& table, const Strings& placeholders, const Strings& constants,
                   Engine& engine);

} // namespace stackrig
