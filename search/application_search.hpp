#pragma once

#include "policies/containers/hardening.hpp"
#include "results/tightening.hpp"
#include "trials/engine_under_test.hpp"

namespace stackrig {

/// The stack of the user's file once it has that hardening.
using StackOfHardening = std::function<Stack(const Hardening&)>;

/// The most that can be taken from an application. It starts with everything taken, gives back what
/// the refused calls ask for, and then proves each capability by a launch without it. `own` is the
/// stack of the file as it is, and a seccomp profile is written to `profile`. Nothing if it fails
/// with all given back.
std::optional<Hardening> least_for_application(EngineUnderTest& target, const Stack& own,
                                               const Hardening& start,
                                               const StackOfHardening& stack_of,
                                               const fs::path& profile, Tightening& report);

} // namespace stackrig
