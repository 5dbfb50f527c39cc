#pragma once

#include "engines/engine.hpp"

namespace stackrig {

/// Puts the path that the operator gave for a program wherever a word of the engine's commands is
/// its name. Throws InputError if the engine might still run another copy.
void use_given_program(Engine& engine, const Need& need);

/// Makes `directory`, through which the engine's scripts find the given programs by name. It does
/// nothing for an engine that was given none.
void link_given_programs(Engine& engine, const fs::path& directory);

} // namespace stackrig
