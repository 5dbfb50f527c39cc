#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// Notes the answers for the engine's results: those at its defaults, and those under `stack`, if
/// there is one and it has been probed. It may launch the engine to learn which layer has closed
/// what.
void note_exposure(EngineUnderTest& target, const std::optional<Stack>& stack);

} // namespace stackrig
