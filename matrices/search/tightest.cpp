#include "matrices/search/tightest.hpp"

#include "layers/capabilities.hpp"
#include "matrices/search/least.hpp"
#include "matrices/search/variation.hpp"

#include <fmt/format.h>

namespace stackrig {

Learned learn_syscalls(Subject& subject, const Stack& stack) {
    // Some calls come only when threads race, so learning goes on until several runs add none.
    constexpr int quiet_runs = 4;
    constexpr int most_runs = 20;
    // The runtimes of C and Go make these at moments that no number of runs is sure to meet.
    const Strings by_chance{"madvise", "mremap", "rt_sigprocmask", "sigaltstack", "tgkill"};

    Variation variation(subject, stack, stack.size() - 1);
    SeccompRule rule{.list = SeccompRule::List::allow, .calls = syscall_groups().at("@default")};
    rule = allowing(rule, by_chance);
    subject.rig().renew_rootfs();
    std::size_t learned = 0;
    int runs = 0;
    for (int quiet = 0; quiet < quiet_runs && runs < most_runs; ++runs) {
        const Syscalls fresh = variation.logged_calls(rule);
        variation.switch_output();
        quiet = fresh.empty() ? quiet + 1 : 0;
        learned += fresh.size();
        rule = allowing(rule, {fresh.begin(), fresh.end()});
    }
    if (learned == 0) {
        return {std::nullopt, "the kernel logged no call: the route does not reach the engine, or "
                              "this host gives the rig no audit records"};
    }
    // It can do no more than clone, and a newer libc would turn to it.
    if (!rule.forbids("clone")) {
        rule = allowing(rule, {"clone3"});
    }
    return {rule, fmt::format("{} calls seen in {} runs, beside systemd's @default and {}", learned,
                              runs, join(by_chance, ", "))};
}

Learned learn_capabilities(Subject& subject, const Stack& stack) {
    Variation variation(subject, stack, stack.size() - 1);
    const CapDropRule none{all_capabilities()};
    const Strings kept = least_enough(capability_names(none.dropped), [&](const Strings& names) {
        return variation.passes(allowing(none, names));
    });
    const CapDropRule least = allowing(none, kept);
    // A policy must be true of the engine process, and a new user namespace fills its sets again.
    CapabilitySet regained = 0;
    for (const Thread& thread : variation.attempt(least).settled_threads()) {
        regained |= thread.user_ns.depth > 0 ? thread.capabilities.reachable & least.dropped : 0;
    }
    if (regained == 0) {
        return {least, kept.empty() ? "it needs none"
                                    : "it breaks without any one of those that are kept"};
    }
    if (regained == least.dropped) {
        return {std::nullopt, "the engine process has every capability, in a namespace of its own"};
    }
    return {
        CapDropRule{least.dropped & ~regained},
        fmt::format("it breaks without any one of {}. The engine process takes the others anyway, "
                    "in a user namespace of its own",
                    kept.empty() ? "none" : join(kept, ", "))};
}

Learned learn_task_limit(Subject& subject, const Stack& stack, int sandboxes) {
    constexpr std::uint64_t roomy = 2048;
    constexpr std::uint64_t spare = 8;
    const Attempt attempt = Variation(subject, stack, stack.size() - 1).attempt(PidsMaxRule{roomy});
    if (!attempt.passed() || !attempt.saw_engine()) {
        return {std::nullopt,
                fmt::format("it fails even with {} tasks: {}", roomy, attempt.detail)};
    }
    const auto limit = attempt.settled_threads().front().pids;
    if (!limit || limit->max != roomy) {
        return {std::nullopt, "a limit does not reach the engine process"};
    }
    const Route& route = stack.back().route;
    const bool shared = route.kind == Route::Kind::unit && route.unit.ends_with(".service");
    const std::uint64_t each = (2 * limit->peak) + spare;
    return {PidsMaxRule{shared ? each * static_cast<std::uint64_t>(sandboxes) : each},
            fmt::format("twice the peak of {} tasks, and {} more; {}", limit->peak, spare,
                        shared
                            ? fmt::format("shared by all sandboxes, and sized for {} (--sandboxes)",
                                          sandboxes)
                            : "for one sandbox")};
}

} // namespace stackrig
