#include "trials/exposure/blind_spots.hpp"

#include <algorithm>
#include <cerrno>

namespace stackrig {
namespace {

bool has_answers(const ProbeRun& run, Side side) {
    return std::ranges::any_of(probe::catalog, [&](const probe::Description& each) {
        return is_protection(each.name) && run.of(side, each.name).answer != Answer::unknown;
    });
}

/// The stack has barred the way to the probed call, which is no silence.
bool was_refused_on_the_way(const Observation& seen) {
    return seen.cause == probe::Cause::plumbing
               ? has(std::array{EPERM, EACCES, ENOSYS, EROFS}, seen.error)
               : seen.was_cut_short();
}

/// Whether a protection that the program had without the stack has no answer under it.
bool has_silent_program(const ProbePair& pair, const std::string& probe) {
    return std::ranges::any_of(pair.after.programs, [&](const auto& program) {
        return program_holds(pair.before, program.first, probe) &&
               std::ranges::all_of(program.second, [&](const Observations& each) {
                   const Observation seen = observation_of(each, probe);
                   return seen.answer == Answer::unknown && !was_refused_on_the_way(seen);
               });
    });
}

} // namespace

Expected<> would_show_a_loss(const ProbePair& pair, const Reading& reading, bool replaces_label) {
    const auto unseen = [](const std::string& what, const Strings& reasons) {
        return because(what + ", so a lost protection would go unseen" +
                       (reasons.empty() ? "" : ": " + reasons.front()));
    };
    const bool engine_is_workload = !reading.in_guest && reading.workload.empty();
    if (!has_answers(pair.before, Side::engine)) {
        return unseen("the probe has no answer for the engine's process", pair.before.gaps);
    }
    if (!engine_is_workload && !has_answers(pair.before, Side::sandbox)) {
        return unseen("the probe has no answer from inside the sandbox", pair.before.gaps);
    }
    Strings silent;
    Strings reasons = pair.after.gaps;
    for (const probe::Description& each : probe::catalog) {
        const auto held = [&](Side side) {
            return is_held(each.name, pair.before.of(side, each.name));
        };
        const auto is_silent = [&](Side side) {
            const Observation after = pair.after.of(side, each.name);
            // An LSM refuses with EACCES, and no posture shows what a new label allows.
            const bool was_labels = replaces_label && side == Side::engine &&
                                    pair.before.of(side, each.name).error == EACCES;
            return held(side) && after.answer == Answer::unknown &&
                   (was_labels || !was_refused_on_the_way(after) || !has_answers(pair.after, side));
        };
        const bool engine_speaks_for_both = engine_is_workload && held(Side::engine);
        if (is_silent(Side::engine) || (is_silent(Side::sandbox) && !engine_speaks_for_both) ||
            has_silent_program(pair, each.name)) {
            silent.emplace_back(each.name);
        }
        if (pair.after.of(Side::engine, each.name).error == EAGAIN) {
            add_once(reasons, std::string("the probe needs a higher limit on tasks"));
        }
    }
    if (!silent.empty()) {
        return unseen("under the stack the probe could not test " + first_few(silent), reasons);
    }
    return {};
}

Expected<> leaves_landlock(TrialTarget& target, const Stack& stack, Runner launcher) {
    const Strings calls = split("landlock_create_ruleset landlock_add_rule landlock_restrict_self");
    Stack killing = stack;
    const auto refusing = std::ranges::find_if(killing, [&](const Placement& each) {
        const auto* rule = std::get_if<SeccompRule>(&each.policy.rule);
        return rule != nullptr &&
               std::ranges::any_of(calls, [&](const auto& call) { return rule->forbids(call); });
    });
    if (refusing == killing.end()) {
        return {};
    }
    const auto [entry, fresh] = target.probes().uses_landlock.try_emplace(refusing->route.name);
    if (fresh) {
        // A filter that kills at the last step shows whether the engine takes it.
        refusing->policy = {
            "landlock", SeccompRule{.calls = {calls.back()}, .action = SeccompRule::Action::kill}};
        entry->second = target.attempt({*refusing}, launcher).broke();
    }
    return require(!entry->second,
                   "the engine confines itself with Landlock, and the probe cannot show what it "
                   "loses without; allow " +
                       join(calls, ", "));
}

} // namespace stackrig
