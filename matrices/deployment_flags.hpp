#pragma once

#include "engines/engine.hpp"
#include "matrices/request.hpp"
#include "policies/policy_file.hpp"

namespace stackrig {

/// Launches the engines as the user deploys them: with --user, --engine-arg and the runtime that a
/// container's file names. Throws InputError if one cannot take those, or --concurrent.
void apply_deployment_flags(std::vector<Engine>& engines, const Request& request,
                            const PolicyFile& policies);

} // namespace stackrig
