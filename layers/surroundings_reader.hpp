#pragma once

#include "layers/surroundings.hpp"

namespace stackrig {

/// A file from before now is the host's, even if an earlier sandbox has made it.
void note_new_launch();
/// Whether this launch has made the host's path, under a name that a later one may use too.
bool is_left_by_launch(const std::string& path);

/// `folder` is a thread's in /proc. `mounts` are missing if it has the rig's own, and its root.
Surroundings read_surroundings(const fs::path& folder,
                               const std::optional<std::vector<Mount>>& mounts,
                               const fs::path& container);

/// For each mount that guards a part of a folder that the host lets it write: whether it stays in
/// place. A folder above it can be renamed, and then made anew, unless that is a mount point too.
std::map<std::string, std::string> pin_facts(const std::vector<MountView>& views,
                                             const std::vector<Mount>& mounts);

/// The lines of a thread's `status` that no layer reads, and that do not change by the moment.
std::map<std::string, std::string> other_facts_in(const std::string& status);

/// What a guest's shell may do, of its status and its mounts. Each value is a mask in hexadecimal.
std::map<std::string, std::string> guest_facts_in(const std::string& report);

} // namespace stackrig
