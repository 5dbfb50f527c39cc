#include "trials/baseline.hpp"
#include "layers/filter_profile.hpp"

#include <algorithm>
#include <csignal>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// A process may end in any of these ways because its sandbox is being taken down.
bool is_teardown(const Exit& exit) {
    return has(std::array{SIGKILL, SIGTERM, SIGHUP, SIGINT, SIGPIPE}, exit.signal);
}

/// A container's profile takes the place of another, whose arguments the user chose as freely. So
/// these are compared whole, and not only by the values that a posture holds.
Differences freed_by_replacement(const Stack& stack, const Attempt& bare, const Attempt& attempt) {
    const bool replaces = std::ranges::any_of(stack, [](const Placement& each) {
        return each.policy.layer() == LayerId::seccomp &&
               each.route.target() == PolicyTarget::sandbox;
    });
    const Threads before = bare.settled_threads();
    const Threads after = attempt.settled_threads();
    if (!replaces || before.empty() || after.empty() || attempt.readings.back().in_guest ||
        !before[0].filters || !after[0].filters) {
        return {};
    }
    const Strings freed = arguments_freed(*before[0].filters, *after[0].filters);
    return freed.empty() ? Differences{}
                         : Differences{{Difference::Aspect::arguments,
                                        Difference::Direction::lost,
                                        freed,
                                        {attempt.kinds().at(0).program}}};
}

std::size_t processes_at_end(const Attempt& attempt) {
    return attempt.traced || attempt.readings.empty()
               ? 0
               : attempt.readings.back().engine.size() + attempt.readings.back().helpers.size();
}

/// A profile in kill mode sends SIGKILL, and so does a limit on memory.
bool may_send_sigkill(const Stack& stack, const Attempt& attempt) {
    return has_layer(stack, LayerId::settings) ||
           std::ranges::any_of(attempt.settled_threads(), [](const Thread& thread) {
               return thread.apparmor.mode == Posture::AppArmor::Mode::kill;
           });
}

/// Makes of a baseline's posture what the engine should still have under this stack.
Allowance allowance_for(const Stack& stack, const Posture& inherited) {
    const bool moves_cgroup = std::ranges::any_of(stack, [](const Placement& each) {
        return each.runner == Runner::direct && each.policy.layer() == LayerId::pids_max;
    });
    std::vector<IdRange> launchers_map;
    for (const Placement& each : stack) {
        const auto* rule = std::get_if<UserNsRule>(&each.policy.rule);
        if (rule != nullptr && each.route.wraps_launch()) {
            launchers_map = {rule->range()};
        }
    }
    return [=](Posture& before, const Posture& after) {
        // The stack's namespace is the launcher's too, and is no stand-in for the engine's own.
        if (before.own && before.user_ns.depth > inherited.user_ns.depth &&
            after.user_ns.depth == before.user_ns.depth && after.user_ns.map == launchers_map &&
            !launchers_map.empty()) {
            add_once(before.own->namespaces, std::string("inner user"));
        }
        // A new user namespace starts with full sets, even where its maker's were not.
        if (after.user_ns.depth > before.user_ns.depth) {
            const CapabilitySet never_had = ~inherited.capabilities.bounding;
            before.capabilities.bounding |= never_had & after.capabilities.bounding;
            before.capabilities.permitted |= never_had & after.capabilities.held();
        }
        // The direct runner's cgroup may lie outside the one that limits the rig itself.
        if (moves_cgroup && before.pids_max == inherited.pids_max) {
            before.pids_max.reset();
        }
    };
}

} // namespace

ThreadKinds Baseline::typical_kinds() const {
    std::vector<ThreadKinds> launches;
    std::ranges::transform(runs, std::back_inserter(launches), &Attempt::kinds);
    ThreadKinds typical;
    for (const ThreadKinds& launch : launches) {
        for (const ThreadKind& kind : launch) {
            if (kind.role != Role::helper ||
                std::ranges::all_of(launches,
                                    [&](const ThreadKinds& each) { return has(each, kind); })) {
                add_once(typical, kind);
            }
        }
    }
    return typical;
}

void Baseline::judge_casualties(const Stack& stack, Attempt& attempt) const {
    for (const Attempt* launch : attempt.launches()) {
        for (const Casualty& casualty : launch->casualties) {
            const bool killed = casualty.crashed() || (casualty.exit.signal == SIGKILL &&
                                                       may_send_sigkill(stack, *launch));
            const auto as_many = [&](const Attempt& run) {
                return std::ranges::count(run.casualties, casualty) >=
                       std::ranges::count(launch->casualties, casualty);
            };
            // Without a tracer, what shows that nothing has handled a failure is the gap that it
            // left.
            const bool unhandled =
                casualty.unwaited || std::ranges::all_of(runs, [&](const Attempt& run) {
                    return processes_at_end(*launch) < processes_at_end(run);
                });
            if ((killed || (unhandled && !is_teardown(casualty.exit))) &&
                std::ranges::none_of(runs, as_many)) {
                const std::string said = last_words(launch->errors);
                attempt.fail(Attempt::End::failed,
                             fmt::format("{} {} ({}), though the {} passed{}",
                                         casualty.program.empty() ? "a process"
                                                                  : printable(casualty.program),
                                         killed ? "died" : "failed in the background",
                                         casualty.exit.text(),
                                         casualty.program.empty() ? "workload" : "command",
                                         said.empty() ? "" : ": " + said));
            }
        }
    }
}

ThreadComparison Baseline::compare(const Stack& stack, const Attempt& attempt) const {
    ThreadComparison all;
    for (const Attempt* launch : attempt.launches()) {
        // An engine may confine itself only once it has state, so a relaunch is held to a relaunch.
        std::vector<ThreadKinds> before;
        for (const Attempt& run : runs) {
            if (run.passed() && (run.earlier || !launch->earlier)) {
                before.push_back((launch->earlier ? &run : run.launches().front())->kinds());
            }
        }
        const ThreadComparison own =
            compare_threads(before, launch->kinds(), allowance_for(stack, inherited));
        add_all(all.differences, own.differences);
        add_all(all.differences, freed_by_replacement(stack, runs.front(), *launch));
        for (const std::string& name : own.unpaired) {
            add_once(all.unpaired, name);
        }
    }
    return all;
}

} // namespace stackrig
