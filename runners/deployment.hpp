#pragma once

#include "runners/placement.hpp"

namespace stackrig {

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
