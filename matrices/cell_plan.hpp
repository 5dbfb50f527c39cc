#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// The routes and policies to try for one layer on one engine, and those that are left out.
CellPlan plan_cell(const Plan& plan, const Engine& engine, LayerId layer);

} // namespace stackrig
