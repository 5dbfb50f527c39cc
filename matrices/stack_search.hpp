#pragma once

#include "matrices/plan.hpp"
#include "results/tightening.hpp"
#include "search/proposer.hpp"

namespace stackrig {

/// Adds to the draft each of the plan's layers that holds, and then systemd's other settings.
void search_stack(EngineUnderTest& target, const Plan& plan, const SearchOptions& brief,
                  Draft& draft);

/// It changes nothing.
SearchEstimate estimate_search(const Plan& plan, const SearchOptions& brief);

} // namespace stackrig
