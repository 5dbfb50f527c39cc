#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// Whether the probe would have shown it, if the stack had cost the engine any of its protections.
/// `reading` is of the workload's launch under the stack.
Expected<> would_show_a_loss(const ProbePair& pair, const Reading& reading, bool replaces_label);

/// Fails if the stack refuses Landlock to an engine that uses it, which no posture and no stand-in
/// would show. That may take a launch.
Expected<> leaves_landlock(TrialTarget& target, const Stack& stack, Runner launcher);

} // namespace stackrig
