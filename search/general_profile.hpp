#pragma once

#include "search/usage.hpp"

namespace stackrig {

/// Allows what every program needs, and logs the rest.
AppArmorRule complaining_profile(const std::string& name);

/// Allows what the engine has used, in abstractions and patterns, with a reason on each line.
AppArmorRule general_profile(const std::string& name, const Usage::Files& files);

} // namespace stackrig
