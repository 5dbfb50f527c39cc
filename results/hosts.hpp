#pragma once

#include "results/results.hpp"

namespace stackrig {

/// Whether two host records are of one machine. A merge numbers the later ones of a name.
bool same_machine(const std::string& one, const std::string& other);

/// Whether the cell is one layer of a stack that was checked, and so passes or fails.
bool is_checked(const Results& results, const Cell& cell);

/// One for each host that ran a check, with its record and its cells. Merged results may hold runs
/// beside them. A host whose cells are lost has none, and so has not passed.
std::vector<Results> checks_in(const Results& results);

} // namespace stackrig
