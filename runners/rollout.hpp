#pragma once

#include "runners/placement.hpp"

namespace stackrig {

/// INSTALL.txt, with the commands to roll the stack out, verify it and roll it back, and for each
/// drop-in one that only logs. The commands are to be run in `folder`.
std::vector<FileContent> rollout_files(const Engine& engine, const Stack& stack,
                                       const fs::path& folder, const std::string& oci_spec);

} // namespace stackrig
