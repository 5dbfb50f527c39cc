#pragma once

#include "host/expected.hpp"
#include "lab/system.hpp"

namespace stackrig {

/// Why the lab cannot run on this host, with the fix.
Expected<> can_run_lab(const LabSystem& system = {});

/// The folder of the system's image, without the user's software. It may not be there yet.
fs::path image_folder(const LabSystem& system);

/// Fills that folder unless the cache has it. The caller holds the cache's lock.
void provide_image(const LabSystem& system);

} // namespace stackrig
