#pragma once

#include "policies/policy_file.hpp"

namespace stackrig {

/// Reads a file of any form, which its name gives, or else its text. Throws InputError.
PolicyFile parse_any_policy(const Source& source);

/// Whether the files are alternatives, or parts of one deployment.
enum class PolicyUse { each_alone, together };

/// The policies of each NAME|FILE in turn. No two of a layer have the same name. Together, a unit
/// and its drop-ins merge.
PolicyFile load_policies(const Strings& names, PolicyUse use = PolicyUse::each_alone);

} // namespace stackrig
