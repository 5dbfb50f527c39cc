#pragma once

#include "search/usage.hpp"

namespace stackrig {

// Each gives the module `name`, whose one domain is that name with _t.

/// It refuses nothing, and logs all that it would.
SELinuxRule permissive_domain(const std::string& name);

/// It allows each of `denials`, with the permissions that do the same job.
SELinuxRule learned_domain(const std::string& name, const Needs& denials);

} // namespace stackrig
