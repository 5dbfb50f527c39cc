#include "trials/exposure/probing.hpp"

#include "layers/pairing.hpp"
#include "trials/exposure/setting_checks.hpp"

#include <algorithm>

namespace stackrig {

const ProbeRun& probe_baseline(TrialTarget& target, const Stack& stack, Runner launcher) {
    const Strings paths = paths_named_in(stack);
    const auto [entry, fresh] = target.probes().baselines.try_emplace(launcher);
    ProbeRun& run = entry->second;
    if (fresh || !std::ranges::all_of(paths, [&](auto& path) { return has(run.paths, path); })) {
        run = target.probe({}, launcher, paths, nullptr);
    }
    return run;
}

ProbePair probe_stack(TrialTarget& target, const Stack& stack, Runner launcher) {
    const ProbeRun& before = probe_baseline(target, stack, launcher);
    return {before, target.probe(stack, launcher, before.paths, &before)};
}

Openings confirm_openings(TrialTarget& target, const Stack& stack, Runner launcher,
                          ProbePair& pair) {
    const Differences first = opened_between(pair.before, pair.after);
    Openings openings;
    if (!first.empty()) {
        // The baseline is probed again too, since the host may have changed meanwhile.
        const ProbeRun again = target.probe(stack, launcher, {}, &pair.before);
        const ProbeRun bare = target.probe({}, launcher, {}, nullptr);
        openings.once = in_both(first, opened_between(bare, pair.after));
        openings.twice = in_both(first, opened_between(bare, again));
    }
    for (const Difference& doubtful : without(first, openings.twice)) {
        for (auto& [side, answers] : pair.after.sides) {
            for (const std::string& name : doubtful.values) {
                if (has_opened(name, pair.before.of(side, name), observation_of(answers, name))) {
                    answers.erase(name);
                }
            }
        }
    }
    target.probes().stacks[layers_in(stack)] = pair.after;
    return openings;
}

Strings functions_lost(const ProbePair& pair) {
    Strings lost;
    for (const probe::Description& each : probe::catalog) {
        if (each.kind == ProbeKind::function &&
            pair.before.of(Side::sandbox, each.name).answer == Answer::open &&
            pair.after.of(Side::sandbox, each.name).answer != Answer::open) {
            lost.emplace_back(each.name);
        }
    }
    return lost;
}

std::optional<bool> refuses_in_sandbox(const SeccompRule& rule, const ProbePair& pair) {
    // Each of these probes needs its call, and has no other way.
    constexpr std::array<std::pair<const char*, const char*>, 8> calls{
        {{"bpf", "bpf"},
         {"io_uring_setup", "io_uring_setup"},
         {"userfaultfd", "userfaultfd"},
         {"keyctl_add_key", "add_key"},
         {"perf_event_open", "perf_event_open"},
         {"ptrace_traceme", "ptrace"},
         {"mount_tmpfs", "mount"},
         {"clone3", "clone3"}}};
    std::optional<bool> binds;
    for (const auto& [name, call] : calls) {
        if (!rule.forbids(call) || pair.before.of(Side::sandbox, name).answer != Answer::open) {
            continue;
        }
        const Answer after = pair.after.of(Side::sandbox, name).answer;
        // A profile may refuse a call for some arguments or capabilities only.
        if (after == Answer::open && !rule.profile) {
            return false;
        }
        if (after == Answer::closed) {
            binds = true;
        }
    }
    return binds;
}

} // namespace stackrig
