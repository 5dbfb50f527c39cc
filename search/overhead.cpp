#include "search/overhead.hpp"

#include "layers/capabilities.hpp"
#include "reports/stacks.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// What is open to the engine's least confined thread, in any launch. Nothing until it is read.
struct Reach {
    std::optional<std::size_t> syscalls;
    std::optional<std::size_t> capabilities;

    void take_in(const Attempt& attempt) {
        const Threads threads = attempt.settled_threads();
        // A filter that could not be read must not count as one that allows everything.
        const bool filters_read = std::ranges::all_of(threads, [](const Thread& thread) {
            return thread.seccomp.filters == 0 || thread.filters;
        });
        for (const Thread& thread : threads) {
            if (filters_read) {
                const CallSet open = ~refused_by_any(thread.filters.value_or(SeenFilters{}));
                syscalls = std::max(syscalls.value_or(0), names_in(open).size());
            }
            capabilities = std::max(capabilities.value_or(0),
                                    capability_numbers(thread.capabilities.reachable()).size());
        }
    }
};

std::string change(std::optional<std::size_t> before, std::optional<std::size_t> after) {
    return before && after
               ? fmt::format("{} open to the engine process before, {} after", *before, *after)
               : "could not be read from the engine process";
}

} // namespace

std::vector<std::pair<std::string, std::string>> overhead_of(EngineUnderTest& target,
                                                             const Stack& stack) {
    // Where the stack is the host's, each launch takes a restart.
    const int pairs =
        std::ranges::any_of(stack, [](const Placement& each) { return each.route.host_wide(); })
            ? 3
            : 5;
    struct Samples {
        Stack stack;
        std::vector<std::int64_t> start_up = {};
        std::vector<std::int64_t> rest = {};
        Reach reach = {};
    };
    const bool is_service = target.engine().shape == Engine::Shape::service;
    Samples without{{}};
    Samples with{stack};
    for (int i = 0; i < pairs; ++i) {
        for (Samples* side : {&without, &with}) {
            const auto started = Clock::now();
            const Attempt attempt = target.launch(side->stack, target.launcher_for(stack));
            if (!attempt.passed()) {
                target.note_flaky(attempt.detail);
            }
            const std::int64_t rest = attempt.milliseconds - attempt.start_up_milliseconds;
            // A service starts when its drop-in comes or goes, before the launch's own clock does.
            side->start_up.push_back(is_service ? since(started).count() - rest
                                                : attempt.start_up_milliseconds);
            side->rest.push_back(rest);
            side->reach.take_in(attempt);
        }
    }
    std::vector<std::pair<std::string, std::string>> rows{
        {"capabilities", change(without.reach.capabilities, with.reach.capabilities)},
        {is_service ? "reload, restart" : "start-up",
         compare_times(without.start_up, with.start_up)},
        {"workload and end", compare_times(without.rest, with.rest)}};

    if (has_layer(stack, LayerId::seccomp)) {
        rows.emplace(rows.begin(), "syscalls", change(without.reach.syscalls, with.reach.syscalls));
    }
    return rows;
}

} // namespace stackrig
