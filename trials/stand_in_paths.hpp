#pragma once

#include "policies/containers/application.hpp"

namespace stackrig {

/// Gives a launch's folder a stand-in for each of the host's paths that the application may write:
/// an overlay on a directory, or a copy of a file. `remove_tree` takes them away again.
Expected<> make_stand_in_paths(const Application& application, const fs::path& folder);

} // namespace stackrig
