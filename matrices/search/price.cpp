#include "matrices/search/price.hpp"

#include "layers/capabilities.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// What is open to the engine's least confined thread.
struct Reach {
    std::size_t syscalls = 0;
    std::size_t capabilities = 0;
};

Reach reach_of(const Attempt& attempt) {
    Reach reach;
    for (const Thread& thread : attempt.settled_threads()) {
        const CallSet open = ~refused_by_any(thread.seccomp.filters.value_or(SeenFilters{}));
        reach.syscalls = std::max(reach.syscalls, names_in(open).size());
        reach.capabilities =
            std::max(reach.capabilities, capability_numbers(thread.capabilities.reachable).size());
    }
    return reach;
}

} // namespace

std::string compare_times(std::vector<std::int64_t> without, std::vector<std::int64_t> with) {
    std::ranges::sort(without);
    std::ranges::sort(with);
    const auto median = [](const auto& times) { return times[times.size() / 2]; };
    const auto spread = [&](const auto& times) {
        return fmt::format("{} ms ({} to {})", median(times), times.front(), times.back());
    };
    const bool apart = with.front() > without.back() || with.back() < without.front();
    return fmt::format("{} without, {} with: {}", spread(without), spread(with),
                       apart ? fmt::format("{:+} ms", median(with) - median(without))
                             : "no difference seen");
}

std::vector<std::pair<std::string, std::string>> price_of(Subject& subject, const Stack& stack) {
    constexpr int pairs = 5;
    struct Side {
        Stack stack;
        std::vector<std::int64_t> start_up = {};
        std::vector<std::int64_t> rest = {};
        Reach reach = {};
    };
    Side without{{}};
    Side with{stack};
    for (int i = 0; i < pairs; ++i) {
        for (Side* side : {&without, &with}) {
            const Attempt attempt = subject.launch(side->stack, subject.launcher_for(stack));
            if (!attempt.passed()) {
                subject.note_flaky(attempt.detail);
            }
            side->start_up.push_back(attempt.start_up_milliseconds);
            side->rest.push_back(attempt.milliseconds - attempt.start_up_milliseconds);
            side->reach = reach_of(attempt);
        }
    }
    const auto change = [](std::size_t before, std::size_t after) {
        return fmt::format("{} open to the engine process before, {} after", before, after);
    };
    std::vector<std::pair<std::string, std::string>> rows{
        {"capabilities", change(without.reach.capabilities, with.reach.capabilities)},
        {"start-up", compare_times(without.start_up, with.start_up)},
        {"workload and end", compare_times(without.rest, with.rest)}};
    // Filters are read only in launches that try one.
    if (has_layer(stack, LayerId::seccomp)) {
        rows.emplace(rows.begin(), "syscalls", change(without.reach.syscalls, with.reach.syscalls));
    }
    return rows;
}

} // namespace stackrig
