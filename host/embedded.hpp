#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stackrig {

/// The data files that are compiled in, by their path in the source tree. They let the one binary
/// be copied to another host.
const std::map<std::string, std::string_view>& embedded_files();

} // namespace stackrig
