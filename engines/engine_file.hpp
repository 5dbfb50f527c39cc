#pragma once

#include "engines/engine.hpp"
#include "policies/shipped.hpp"

namespace stackrig {

/// NAME or FILE, with @SETUP or without.
struct EngineName {
    explicit EngineName(const std::string& text);

    std::string source;
    std::string setup;
};

/// Throws InputError.
Engine parse_engine_file(const Source& source, const std::string& setup = {});

/// A shipped engine by its name, or the user's file.
Engine load_engine(const std::string& name);

} // namespace stackrig
