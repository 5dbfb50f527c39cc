#pragma once

#include "reports/tables.hpp"

namespace stackrig {

/// The verdict on all the checks that the results hold, which is that of the worst, or on an
/// audit. Nothing if they hold neither.
std::optional<std::string> overall_verdict_text(const Results& results);

/// What the matrix's labels hide: each check's verdict, where there are several hosts, and a gate's
/// regressions.
std::vector<Table> verdict_tables(const Results& results);

/// Both, to end a view in the terminal.
std::string verdicts_view(const Results& results);

} // namespace stackrig
