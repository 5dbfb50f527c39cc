#pragma once

#include "layers/rule.hpp"
#include "policies/shipped.hpp"

namespace stackrig {

struct PolicyFile {
    /// Within a layer, strictest first.
    std::vector<Policy> policies;
    /// The profiles and modules that it names, which must travel with it.
    std::vector<fs::path> attachments;
};

/// Throws InputError.
PolicyFile parse_policy_file(const Source& source);

/// The policies of each NAME|FILE in turn. No two of a layer have the same name.
PolicyFile load_policies(const Strings& names);

/// The shipped SELinux module.
LsmSource shipped_selinux_module();

} // namespace stackrig
