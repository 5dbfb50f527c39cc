#pragma once

#include "matrices/measurement.hpp"
#include "results/tightening.hpp"
#include "search/proposer.hpp"

namespace stackrig {

/// Finds the tightest stack under which the plan's one engine works. The results are those of a
/// last trial of its files, which go into `folder` only if that has passed. `found` stays empty if
/// a failed undo cuts the search short.
MeasureResult tighten(Plan plan, const SearchOptions& brief, const fs::path& folder,
                      std::optional<Tightening>& found);

/// What that would restart and do to a service. It changes nothing.
SearchEstimate estimate_tightening(const Plan& plan, const SearchOptions& brief);

} // namespace stackrig
