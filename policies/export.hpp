#pragma once

#include "layers/rule.hpp"

namespace stackrig {

/// The filter as Docker, Podman and OCI runtimes take it, in JSON.
std::string oci_seccomp_profile(const SeccompRule& rule);

/// The rule as a table of a policy file, in full.
std::string policy_table(const Rule& rule);

} // namespace stackrig
