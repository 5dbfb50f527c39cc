#pragma once

#include "trials/attempt.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// A trial of the mildest policy that allows what `failed` shows the engine to need, and still
/// forbids something. Nothing if there is none. `failed` gets its cause.
std::optional<Trial> try_eased(EngineUnderTest& target, const Placement& placement, Trial& failed);

/// A trial of a policy that the user did not give, with what it leaves open. `allowed` is what it
/// allows beyond the one that it was made from.
Trial try_in_place_of_given(EngineUnderTest& target, const Placement& placement,
                            const Strings& allowed);

/// The placement that such a trial was of. An SELinux domain stays as it is, since what it is to
/// allow goes into a module of its own.
Placement eased(Placement placement, const Strings& allowed);

/// For a list of syscalls on a route that replaces the engine's own filter: the same placement,
/// with a profile that refuses what either does. Nothing for any other placement.
std::optional<Placement> merged_with_own(const Placement& placement, const Baseline& baseline);

/// The first guess at what a launch needs: the calls that it was newly refused, and the
/// capabilities that those take.
Strings guess_from(const Impairments& refused);

/// What the engine needs of the policies that a verdict blames. The search stops at the deadline,
/// and gives what it suspects by then. It tries the needs in `hint` first.
Cause find_cause(EngineUnderTest& target, const Stack& guilty, const Verdict& verdict,
                 Deadline deadline, const Strings& hint = {});

} // namespace stackrig
