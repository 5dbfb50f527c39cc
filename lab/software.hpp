#pragma once

#include "lab/remote.hpp"
#include "lab/system.hpp"

namespace stackrig {

/// The folder of the layer with the system's software, or of its image if it has none. Its name
/// changes with all that the user gave.
fs::path top_folder(const LabSystem& system);

/// Installs the packages in the guest, and runs the scripts there. `layer` keeps the packages, so
/// that each boot gets the same versions. Throws InputError if one of them fails.
void add_software(Remote& guest, const Software& software, const fs::path& layer);

} // namespace stackrig
