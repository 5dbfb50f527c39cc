#pragma once

#include "host/files.hpp"

namespace stackrig {

/// Reads a file that the user named, and unpacks it if it is gzip. Throws InputError.
std::string read_unpacked(const fs::path& path);

/// Goes by the content, not the name. False for anything but a regular file that can be read.
bool is_gzip(const fs::path& path);

std::string gzipped(std::string_view text);

} // namespace stackrig
