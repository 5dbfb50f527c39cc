#pragma once

#include "matrices/measurement.hpp"
#include "search/proposer.hpp"

namespace stackrig {

/// Finds the tightest stack under which the plan's one engine works. The results are those of a
/// last trial of its files. `folder` gets report.txt, and the files only if that trial has passed.
MeasureResult tighten(Plan plan, const SearchOptions& brief, const fs::path& folder);

/// What that would restart and do to a service. It changes nothing.
std::string describe_tightening(const Plan& plan, const SearchOptions& brief);

} // namespace stackrig
