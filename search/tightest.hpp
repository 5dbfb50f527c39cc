#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// A rule that was learned from the engine, or why none could be.
struct Learned {
    std::optional<Rule> rule;
    /// How it was found, or else why it was not.
    std::string account;
    /// How a drop-in spells it, if that is not the rule's plain translation.
    Strings lines = {};
};

/// Each learns a rule for the last place of `stack`, with the other places in force.
Learned learn_syscalls(EngineUnderTest& target, const Stack& stack);
/// In a hurry, it leaves the restart to whoever checks the whole stack.
Learned learn_capabilities(EngineUnderTest& target, const Stack& stack, bool keeps_functions,
                           bool is_hurried);

/// The most tasks that count against a limit in the last place of `stack`.
Expected<std::uint64_t> measure_task_peak(EngineUnderTest& target, const Stack& stack);

/// Learns an AppArmor profile for the last place of `stack`, from what one that allows nothing
/// complains of.
Learned learn_profile(EngineUnderTest& target, const Stack& stack);

/// A path with `*` for the parts that change from one launch to the next.
std::string widened(const std::string& path);

} // namespace stackrig
