#pragma once

#include "matrices/plan.hpp"
#include "search/proposer.hpp"

namespace stackrig {

/// Adds to the draft each of the plan's layers that holds, and then systemd's other settings.
void search_stack(EngineUnderTest& target, const Plan& plan, const SearchOptions& brief,
                  Draft& draft);

/// About what a search and its last check will take, if few of their trials fail.
struct SearchEstimate {
    int launches = 0;
    /// For each service.
    std::map<std::string, int> restarts;
};

/// It changes nothing.
SearchEstimate estimate_search(const Plan& plan, const SearchOptions& brief);

} // namespace stackrig
