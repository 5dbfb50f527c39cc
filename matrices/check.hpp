#pragma once

#include "matrices/measurement.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// Tries each layer's first policy, all together, on the plan's one engine.
MeasureResult check(Plan plan);

/// Throws InputError unless the plan has one engine. `subcommand` is for the message.
void require_one_engine(const Plan& plan, const std::string& subcommand);

/// The cells of one stack's trial. Placements that cannot be tried here are skipped, and the rest
/// are tried together.
std::vector<Cell> check_stack(EngineUnderTest& target, const EnginePlan& plan, const Stack& stack);

/// No host runs both LSMs. Returns a finding if the plan has both, and one is active.
std::optional<Finding> keep_active_lsm(Plan& plan);

} // namespace stackrig
