#pragma once

#include "policies/policy_file.hpp"

namespace stackrig {

/// Reads a file of any form, which its name gives, or else its text. Throws InputError.
PolicyFile parse_any_policy(const Source& source, const std::string& container = {});

/// Whether the files are alternatives, or parts of one deployment.
enum class PolicyUse { each_alone, together };

/// The policies of each NAME|FILE in turn. No two of a layer have the same name. Together, a unit
/// and its drop-ins merge. `container` chooses among those of a pod or a Compose file.
PolicyFile load_policies(const Strings& names, PolicyUse use = PolicyUse::each_alone,
                         const std::string& container = {});

} // namespace stackrig
