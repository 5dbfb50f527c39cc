// The built probe, as the rig carries it. The build writes the source that defines these.
#pragma once

#include <string_view>

namespace probe {

// Both are empty on an architecture that has no probe.
std::string_view program_bytes();
std::string_view program_in_base64();

} // namespace probe
