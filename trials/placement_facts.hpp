#pragma once

#include "engines/engine.hpp"
#include "engines/workload.hpp"
#include "evidence/evidence.hpp"
#include "layers/rule.hpp"

// What the judge must know of a placement, and the launches that it may ask for beside the
// workload.

namespace stackrig {

/// The same for two placements only if a launch under either is the same experiment.
std::string id_of(const Placement& placement, const std::string& amendment = {});

Placed facts_of(const Placement& placement, const Engine& engine, bool preloaded);

/// A workload that says whether its own /proc/self/status shows a filter, the dropped capabilities
/// or no_new_privs. It uses only the shell's builtins.
Workload question_about(const Rule& rule);
Seen<Reply> reply_in(const std::string& output);

/// The workload with none of the waiting and redirection that the rig's shell adds.
Workload in_place_of_shell(const Workload& workload);

/// Has a canary make the layer's probe with the rule and without. This tests the policy; only
/// read-back tests a route.
Control run_control(const Rule& rule, const std::string& id);

} // namespace stackrig
