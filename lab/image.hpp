#pragma once

#include "host/expected.hpp"
#include "host/fd.hpp"
#include "host/text.hpp"
#include "lab/system.hpp"

namespace stackrig {

/// The text of a file in lab/image.
std::string_view lab_script(const std::string& name);

/// Runs one of those on this host, with `folder` and then `arguments`, for as long as it takes.
/// It finds host-apt.conf in the folder.
/// `doing` is for the progress line. If it fails, the reason is its last words.
Expected<> run_host_script(const std::string& name, const fs::path& folder,
                           const Strings& arguments, const std::string& doing);

/// Why the lab cannot run on this host, with the fix.
Expected<> can_run_lab(const LabSystem& system = {});

/// The folder of the system's image, without the user's software. It may not be there yet.
fs::path image_folder(const LabSystem& system);

/// Fills that folder unless the cache has it. The caller holds the cache's lock.
void provide_image(const LabSystem& system);

} // namespace stackrig
