#pragma once

#include "matrices/request.hpp"
#include "trials/rig.hpp"

namespace stackrig {

/// What the request asks of every launch. Throws InputError if its flags contradict each other.
TrialOptions options_from(const Request& request);

} // namespace stackrig
