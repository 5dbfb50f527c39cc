#pragma once

#include "trials/engine_under_test.hpp"

namespace stackrig {

/// A rule that was learned from the engine, or why none could be.
struct Learned {
    std::optional<Rule> rule;
    /// How it was found, or else why it was not.
    std::string account;
};

/// Each learns a rule for the last place of `stack`, with the other places in force.
Learned learn_syscalls(EngineUnderTest& target, const Stack& stack);
Learned learn_capabilities(EngineUnderTest& target, const Stack& stack);
/// A limit that all sandboxes share is sized for `sandboxes` of them.
Learned learn_task_limit(EngineUnderTest& target, const Stack& stack, int sandboxes);

} // namespace stackrig
