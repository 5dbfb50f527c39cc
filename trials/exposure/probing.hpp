#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// The engine with no stack, as the launch of `stack` would start it. It is probed once.
const ProbeRun& probe_baseline(TrialTarget& target, const Stack& stack, Runner launcher);

/// Probes the engine under the stack too.
ProbePair probe_stack(TrialTarget& target, const Stack& stack, Runner launcher);

/// What has opened in `pair`, and does so again in a second pair of launches. It makes the rest of
/// what has opened unknown, and logs the answers for `note_exposure`.
Differences confirm_openings(TrialTarget& target, const Stack& stack, Runner launcher,
                             ProbePair& pair);

/// The functions that the code inside had, and is not seen to have under the stack.
Strings functions_lost(const ProbePair& pair);

/// Whether something was closed with no stack, and no protection has an answer under it.
bool lost_all_answers(const ProbePair& pair);

/// Whether the probe would have shown it, if a label allows what the one before it refused.
bool can_compare_labels(const ProbePair& pair);

/// Whether a filter binds the code on a guest's kernel. Nothing if no probe makes a call that it
/// forbids, and that worked without it.
std::optional<bool> refuses_in_sandbox(const SeccompRule& rule, const ProbePair& pair);

} // namespace stackrig
