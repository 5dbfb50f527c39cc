#pragma once

#include "search/variation.hpp"

namespace stackrig {

// Each takes suspects from the audit stream. It proves them only if the rig has the policy's text,
// since a policy of the host's own is never changed. Each throws OutOfTime.

void blame_profile(const AppArmorRule& rule, Rig& rig, Variation& variation, Cause& cause);
void blame_domain(const SELinuxRule& rule, Rig& rig, Variation& variation, Cause& cause);

} // namespace stackrig
