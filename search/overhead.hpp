#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// What a stack buys and what it costs, each as a name and a sentence, from launches with it and
/// without it in turn.
std::vector<std::pair<std::string, std::string>> overhead_of(EngineUnderTest& target,
                                                             const Stack& stack);

} // namespace stackrig
