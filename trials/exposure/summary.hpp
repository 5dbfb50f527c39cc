#pragma once

#include "trials/target.hpp"

namespace stackrig {

/// Puts the answers for the engine's results into its log: those at its defaults, and those under
/// `stack`, if there is one, from the last trial of it. It may launch the engine to learn which
/// layer has closed what.
void note_exposure(TrialTarget& target, const Expected<>& available,
                   const std::optional<Stack>& stack);

} // namespace stackrig
