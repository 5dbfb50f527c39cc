#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// A trial for each placement of a stack. If the stack breaks or weakens the engine, the layers to
/// blame get that outcome and its cause, and the others are tried again without them.
std::vector<Trial> try_and_blame(EngineUnderTest& target, const Stack& stack);

} // namespace stackrig
