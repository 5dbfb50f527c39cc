#pragma once

#include "engines/engine.hpp"
#include "policies/shipped.hpp"

namespace stackrig {

/// Throws InputError.
Engine parse_engine_file(const Source& source);

/// A shipped engine by its name, or the user's file.
Engine load_engine(const std::string& name);

} // namespace stackrig
