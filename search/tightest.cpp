#include "search/tightest.hpp"

#include "judge/least.hpp"
#include "layers/capabilities.hpp"
#include "search/variation.hpp"

#include <fmt/format.h>

namespace stackrig {

Learned learn_syscalls(EngineUnderTest& target, const Stack& stack) {
    // The runtimes of C and Go make these at moments that no number of runs is sure to meet.
    const Strings by_chance{"madvise", "mremap", "rt_sigprocmask", "sigaltstack", "tgkill"};

    Variation variation(target, stack, stack.size() - 1);
    SeccompRule rule{.list = SeccompRule::List::allow, .calls = syscall_groups().at("@default")};
    rule = allowing(rule, by_chance);
    std::size_t learned = 0;
    const LearningRounds rounds = variation.learn([&] {
        const Syscalls fresh = variation.logged_calls(rule);
        learned += fresh.size();
        rule = allowing(rule, {fresh.begin(), fresh.end()});
        return !fresh.empty();
    });
    if (learned == 0) {
        return {std::nullopt, "the kernel logged no call: the route does not reach the engine, or "
                              "this host gives the rig no audit records"};
    }
    // It can do no more than clone, and a newer libc would turn to it.
    if (!rule.forbids("clone")) {
        rule = allowing(rule, {"clone3"});
    }
    return {rule, fmt::format("systemd's @default, {}, and {} calls seen in {}",
                              join(by_chance, ", "), learned, rounds.text())};
}

Learned learn_capabilities(EngineUnderTest& target, const Stack& stack, bool keeps_functions) {
    Variation variation(target, stack, stack.size() - 1, goal_of(target.options()));
    const CapDropRule none{all_capabilities()};
    const auto least_that = [&](bool (Variation::*passes)(const Rule&)) {
        return allowing(none,
                        least_enough(capability_names(none.dropped), [&](const Strings& kept) {
                            return (variation.*passes)(allowing(none, kept));
                        }));
    };
    // A relaunch seldom needs more than a first launch, so the search begins without them.
    CapDropRule least = least_that(&Variation::passes_once);
    Attempt attempt = variation.attempt(least);
    if (!variation.passes(least)) {
        least = least_that(&Variation::passes);
        attempt = variation.attempt(least);
    }
    if (keeps_functions && !variation.keeps_functions(least)) {
        least = least_that(&Variation::keeps_functions);
        attempt = variation.attempt(least);
    }
    // A policy must be true of the engine process, and a new user namespace fills its sets again.
    for (const Attempt* launch : attempt.launches()) {
        for (const Thread& thread : launch->settled_threads()) {
            least.regained |=
                thread.user_ns.depth > 0 ? thread.capabilities.reachable() & least.dropped : 0;
        }
    }
    if (least.regained == least.dropped) {
        return {std::nullopt, "the engine process has every capability, in a namespace of its own"};
    }
    return {least, least.dropped == none.dropped
                       ? "it needs none"
                       : "without any one of those that are kept, it breaks or loses a protection"};
}

Expected<std::uint64_t> measure_task_peak(EngineUnderTest& target, const Stack& stack) {
    constexpr std::uint64_t roomy = 2048;
    const Attempt attempt = Variation(target, stack, stack.size() - 1).attempt(PidsMaxRule{roomy});
    if (!attempt.passed() || !attempt.saw_engine()) {
        return because(fmt::format("it fails even with {} tasks: {}", roomy, attempt.detail));
    }
    std::uint64_t peak = 0;
    for (const Attempt* launch : attempt.launches()) {
        const auto limit =
            launch->saw_engine() ? launch->settled_threads().front().pids : std::nullopt;
        if (!limit || limit->max != roomy) {
            return because("a limit does not reach the engine process");
        }
        peak = std::max(peak, limit->peak);
    }
    return peak;
}

} // namespace stackrig
