#pragma once

#include "reports/tables.hpp"

namespace stackrig {

/// For a run with --stacks: what each engine leaves open at its defaults, beside any totals that
/// are claimed, and then what its stack closes and costs. None for any other results.
std::vector<Table> stack_tables(const Results& results);

/// The same for the terminal.
std::string stacks_view(const Results& results);

/// Compares two sets of times, in milliseconds. Where their ranges overlap, no difference is seen.
std::string compare_times(std::vector<std::int64_t> without, std::vector<std::int64_t> with);

} // namespace stackrig
