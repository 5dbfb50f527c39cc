#pragma once

#include "lab/remote.hpp"
#include "matrices/checkpoint.hpp"

namespace stackrig {

/// Carries the plan's files to another host, and has the rig there take it. `words` are the
/// subcommand and its own flags. A run keeps its trials in `checkpoint` as they end.
Results run_remotely(Remote& remote, const Strings& words, const Plan& plan,
                     Checkpoint* checkpoint = nullptr);

Results tighten_remotely(Remote& remote, const Plan& plan, const fs::path& folder, int sandboxes);

/// What a dry run there prints.
std::string dry_run_remotely(Remote& remote, const Plan& plan);

} // namespace stackrig
