#pragma once

#include "layers/rule.hpp"

namespace stackrig {

// Each is YAML to merge into the user's own file, and a whole file that --policy reads. A filter is
// named as seccomp.json.

std::string compose_fragment(const std::vector<Rule>& rules);
std::string pod_fragment(const std::vector<Rule>& rules);

/// POINTER=JSON for a pod. `profile` is the filter's path below the kubelet's directory of them.
std::string pod_field(const Rule& rule, const std::string& profile);

} // namespace stackrig
