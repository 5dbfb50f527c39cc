#pragma once

#include "host/files.hpp"

#include <map>

namespace stackrig {

/// The names in an archive that `docker save` has written, each with the hash of its image's
/// configuration. It is empty for any other file.
std::map<std::string, std::string> images_saved_in(const fs::path& archive);

} // namespace stackrig
