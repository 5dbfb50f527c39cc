#pragma once

#include "reports/tables.hpp"

namespace stackrig {

/// For each engine that was probed: what its stack has closed, what is still open, and what no
/// longer works.
std::string exposure_view(const Results& results);
std::vector<Table> exposure_tables(const Results& results);

/// The syscalls and capabilities that a stack has taken from an engine's threads, in short.
std::string closed_by_posture_text(const ThreadKinds& before, const ThreadKinds& after);

} // namespace stackrig
