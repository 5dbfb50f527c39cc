#include "search/timing.hpp"

#include "layers/capabilities.hpp"
#include "layers/syscalls.hpp"

#include <algorithm>

namespace stackrig {
namespace {

void add_sample(const Attempt& attempt, bool is_service, Samples& samples) {
    const std::int64_t rest = attempt.milliseconds - attempt.start_up_milliseconds;
    samples.whole.push_back(attempt.milliseconds);
    // A service starts when its drop-in comes or goes, before the launch's own clock does.
    samples.start_up.push_back(is_service ? attempt.with_restarts.count() - rest
                                          : attempt.start_up_milliseconds);
    samples.rest.push_back(rest);
    const Threads threads = attempt.settled_threads();
    // A filter that could not be read must not count as one that allows everything.
    const bool filters_read = std::ranges::all_of(threads, [](const Thread& thread) {
        return thread.seccomp.filters == 0 || thread.filters;
    });
    for (const Thread& thread : threads) {
        if (filters_read) {
            const CallSet open = ~refused_by_any(thread.filters.value_or(SeenFilters{}));
            samples.syscalls = std::max(samples.syscalls.value_or(0), names_in(open).size());
        }
        samples.capabilities = std::max(samples.capabilities.value_or(0),
                                        capability_numbers(thread.capabilities.reachable()).size());
    }
}

} // namespace

Timing time_launches(TrialTarget& target, const Stack& stack, int pairs) {
    const bool is_service = target.engine().shape == Engine::Shape::service;
    Timing timing;
    for (int pair = 0; pair < pairs; ++pair) {
        // Changing the order evens out a drift, and spares a daemon restarts. A service's restart
        // is what is timed, so it must have one each time.
        const bool stack_first = !is_service && pair % 2 == 0;
        for (const bool with : {stack_first, !stack_first}) {
            add_sample(target.launch(with ? stack : Stack{}, target.launcher_for(stack)),
                       is_service, with ? timing.with : timing.without);
        }
    }
    return timing;
}

} // namespace stackrig
