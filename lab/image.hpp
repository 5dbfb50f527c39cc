#pragma once

#include "host/expected.hpp"
#include "host/fd.hpp"
#include "host/text.hpp"

namespace stackrig {

/// Why the lab cannot run on this host, with the fix.
Expected<> can_run_lab();

fs::path lab_cache();

/// The folder of the image that this release's recipe makes. It may not be there yet.
fs::path image_folder();

/// Builds the image unless the cache has it.
void provide_image();

/// Held while the cache is written to.
Fd lock_lab_cache();

/// Removes every image and snapshot.
void clean_lab_cache();

} // namespace stackrig
