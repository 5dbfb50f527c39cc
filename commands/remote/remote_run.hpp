#pragma once

#include "lab/remote.hpp"
#include "matrices/checkpoint.hpp"

namespace stackrig {

/// Carries the plan's files to another host, and has the rig there take it. `words` are the
/// subcommand and its own flags. A run keeps its trials in `notebook` as they end.
Results delegate(Remote& remote, const Strings& words, const Plan& plan,
                 Notebook* notebook = nullptr);

Results delegate_tighten(Remote& remote, const Plan& plan, const fs::path& folder, int sandboxes);

/// What a dry run there prints.
std::string delegate_dry_run(Remote& remote, const Plan& plan);

} // namespace stackrig
