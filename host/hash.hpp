#pragma once

#include "host/files.hpp"

namespace stackrig {

std::string sha256(std::string_view data);

/// Empty if the file cannot be read.
std::string sha256_of_file(const fs::path& path);

} // namespace stackrig
