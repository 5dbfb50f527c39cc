#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// The engine with no stack, as the launch of `stack` would start it. It is probed once.
const ProbeRun& probe_baseline(TrialTarget& target, const Stack& stack, Runner launcher);

/// Probes the engine under the stack too.
ProbePair probe_stack(TrialTarget& target, const Stack& stack, Runner launcher);

/// What is open under the stack and in neither of two launches without it.
struct Openings {
    /// In the first launch under the stack.
    Differences once;
    /// In a second too.
    Differences twice;
};

/// Launches a second pair if anything has opened in `pair`. It makes unknown what has not opened
/// twice, and logs the answers for `note_exposure`.
Openings confirm_openings(TrialTarget& target, const Stack& stack, Runner launcher,
                          ProbePair& pair);

/// The functions that the code inside had, and is not seen to have under the stack.
Strings functions_lost(const ProbePair& pair);

/// Whether a filter binds the code on a guest's kernel. Nothing if no probe makes a call that it
/// forbids, and that worked without it.
std::optional<bool> refuses_in_sandbox(const SeccompRule& rule, const ProbePair& pair);

} // namespace stackrig
