#pragma once

#include "engines/engine.hpp"

namespace stackrig {

/// Gives the engine the words of --engine-arg, for its baseline and for every trial. Throws
/// InputError if it has no place for them.
void add_engine_arguments(Engine& engine, const Strings& words);

/// Whether `word` is the flag, alone or with its value after an equals sign.
bool is_flag(const std::string& word, const std::string& flag);

} // namespace stackrig
