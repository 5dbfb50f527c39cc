#pragma once

#include "lab/system.hpp"

namespace stackrig {

/// Fills `folder` with what goes into the guest's /usr/local, from the host's files and from
/// registries. Throws InputError if something cannot be had.
void gather_programs(const Software& software, const fs::path& folder);

/// What makes that differ from one layer to the next.
std::string recipe_of_programs(const Software& software);

} // namespace stackrig
