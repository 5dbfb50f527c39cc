#pragma once

#include "search/tightest.hpp"

namespace stackrig {

/// Learns an AppArmor profile for the last place of `stack`, from what one that allows nothing
/// complains of.
Learned learn_profile(EngineUnderTest& target, const Stack& stack);

/// A path with `*` for the parts that change from one launch to the next.
std::string widened(const std::string& path);

} // namespace stackrig
