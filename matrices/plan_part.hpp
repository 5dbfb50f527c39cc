#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// The plan for some of its layers and engines, to hand to another host.
Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine);

} // namespace stackrig
