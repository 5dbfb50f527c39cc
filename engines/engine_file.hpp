#pragma once

#include "engines/engine.hpp"
#include "host/text.hpp"
#include "policies/document.hpp"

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

// Each gives a commented engine file that works as it is, and throws InputError if none can.

/// If the command holds {workload} or {script}, it starts a sandbox that runs that. If not, it is
/// both engine and workload.
std::string scaffold_for_command(const Strings& command);
std::string scaffold_for_unit(const std::string& unit);

} // namespace stackrig
