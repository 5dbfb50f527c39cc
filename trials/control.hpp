#pragma once

#include "evidence/evidence.hpp"
#include "layers/rule.hpp"

namespace stackrig {

/// Has a canary make the layer's probe with the rule and without. This tests the policy; only
/// read-back tests a route.
Control run_control(const Rule& rule, const std::string& id);

} // namespace stackrig
