#include "trials/read_back.hpp"

#include "host/identity.hpp"
#include "layers/layer.hpp"
#include "layers/seccomp_demand.hpp"
#include "layers/seccomp_profile.hpp"
#include "reports/evidence.hpp"
#include "results/verdict.hpp"
#include "trials/policy_findings.hpp"
#include "trials/settings_reach.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <linux/seccomp.h>

namespace stackrig {
namespace {

Fit fit_of(const Rule& rule, const Thread& thread) {
    const LayerId id = layer_of(rule);
    return thread.was_read(id) ? layer(id).fit(rule, thread) : Fit::unknown;
}

/// Empty if the posture says it all.
std::string remark_on(const Rule& rule, const Thread& thread) {
    const auto* seccomp = std::get_if<SeccompRule>(&rule);
    return seccomp == nullptr ? "" : remark_on_filters(*seccomp, thread);
}

/// Whether some run of the baseline may have met the rule in every thread.
bool baseline_met(Rule rule, const Baseline& baseline) {
    // A user namespace alone must not make it look as if a capability had been dropped.
    if (auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        cap_drop->dropped &= ~cap_drop->regained;
    }
    return std::ranges::any_of(baseline.runs, [&](const Attempt& run) {
        return std::ranges::all_of(run.settled_threads(), [&](const Thread& thread) {
            const Fit fit = fit_of(rule, thread);
            return fit == Fit::satisfies || fit == Fit::unknown;
        });
    });
}

/// How the threads that must carry a rule stand to it.
struct Survey {
    Coverage threads;
    /// One thread for each fit that was seen, and what its process is called.
    std::map<Fit, std::pair<Thread, std::string>> examples;
    /// Whether the rule itself can be seen on every thread, on top of what the baseline had.
    bool on_top = true;
};

Survey survey(const Rule& rule, const Attempt& attempt, const Baseline& baseline,
              bool binds_workload) {
    const LayerId id = layer_of(rule);
    Threads before;
    for (const Attempt& run : baseline.runs) {
        append(before, run.settled_threads());
    }
    Survey result;
    // A thread counts only if it carried the policy every time that it was read.
    std::map<pid_t, bool> covered;
    for (const Reading& reading : attempt.readings) {
        for (const ProcessPosture& process : reading.engine) {
            for (const Thread& thread : process.threads) {
                const Fit fit = fit_of(rule, thread);
                const bool descendant =
                    attempt.traced && process.pid != attempt.readings[0].engine[0].pid;
                result.on_top =
                    result.on_top && thread.was_read(id) && layer(id).adds(rule, thread, before);
                result.examples.insert_or_assign(
                    fit, std::pair(thread, descendant ? "the command's process " + process.program
                                                      : "the engine process"));
                covered.try_emplace(thread.id, true).first->second &= fit == Fit::satisfies;
            }
        }
        for (const Thread& thread : binds_workload ? threads_of(reading.workload) : Threads{}) {
            if (const Fit fit = fit_of(rule, thread); fit != Fit::satisfies) {
                result.examples.try_emplace(fit, thread,
                                            "the workload runs outside the engine process, and");
            }
        }
    }
    result.threads = {
        static_cast<int>(std::ranges::count(covered, true, &std::pair<const pid_t, bool>::second)),
        static_cast<int>(covered.size())};
    return result;
}

bool can_kill(const Rule& rule, const Thread& thread) {
    const auto* seccomp = std::get_if<SeccompRule>(&rule);
    if (seccomp == nullptr) {
        return layer_of(rule) == LayerId::apparmor &&
               thread.apparmor.mode == Posture::AppArmor::Mode::kill;
    }
    const auto kills = [](std::uint32_t action) {
        return has(std::array<std::uint32_t, 3>{SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD,
                                                SECCOMP_RET_TRAP},
                   action & SECCOMP_RET_ACTION_FULL);
    };
    const SeccompProfile profile = profile_of(*seccomp);
    return kills(profile.fallback) ||
           std::ranges::any_of(profile.clauses, kills, &SeccompProfile::Clause::action);
}

/// Whether all that could speak against a pass would have been seen.
Expected<> saw_enough(const Rule& rule, const Attempt& attempt, const Thread& thread) {
    if (attempt.missed_descendants) {
        return because("a process of the command could not be traced, and so was not read; "
                       "describe the command in an engine file (see `stackrig init`)");
    }
    return require(attempt.saw_every_death || !can_kill(rule, thread),
                   "the policy kills, and this host did not tell the rig whether it killed a "
                   "process of the workload; have it return an error, or " +
                       use_lab());
}

} // namespace

ReadBack read_back(const Engine& engine, const Placement& placement, const Attempt& attempt,
                   const Baseline& baseline, const ProbePair& probed) {
    const Rule& rule = placement.policy.rule;
    const LayerId id = layer_of(rule);
    if (!attempt.saw_engine()) {
        return {.detail = "the workload passed, but the engine process was not there to be read"};
    }
    if (const auto* others = std::get_if<SettingsRule>(&rule)) {
        return read_back_settings(*others, placement.route, attempt, baseline, probed);
    }

    if (const auto supported = layer(id).host_supports(); !supported) {
        return {Outcome::not_landed,
                supported.error() + ", and the engine ignored the field",
                {},
                Proof::read};
    }

    // Where `exec` is a command of its own, a layer around `start` was never meant for it.
    const bool binds_workload = engine.shape == Engine::Shape::one_shot ||
                                placement.route.target() == PolicyTarget::sandbox;
    const auto [threads, examples, on_top] = survey(rule, attempt, baseline, binds_workload);
    if (const auto lax = examples.find(Fit::complains); lax != examples.end()) {
        return {Outcome::not_landed,
                "the policy enforces nothing: " + posture_text(id, lax->second.first), threads,
                Proof::read};
    }
    if (const auto bare = examples.find(Fit::misses); bare != examples.end()) {
        const auto& [thread, who] = bare->second;
        const std::string& doubt = placement.policy.origin.doubt;
        const std::string remark = doubt.empty() ? remark_on(rule, thread) : doubt;
        return {Outcome::not_landed,
                who + " has " + posture_text(id, thread) + (remark.empty() ? "" : "; " + remark),
                threads, Proof::read};
    }
    if (const auto unread = examples.find(Fit::unknown); unread != examples.end()) {
        if (std::string remark = remark_on(rule, unread->second.first); !remark.empty()) {
            return {Outcome::inconclusive, std::move(remark), threads};
        }
        if (id == LayerId::seccomp && on_top) {
            return {Outcome::inconclusive,
                    "the engine has one more filter, but the kernel shows no filter to a rig that "
                    "is filtered itself, as in a container; run it on the host, or " +
                        use_lab(),
                    threads, Proof::counted};
        }
        return {Outcome::inconclusive, "the layer could not be read from the engine process",
                threads};
    }
    const Thread& thread = examples.at(Fit::satisfies).first;
    if (const auto enough = saw_enough(rule, attempt, thread); !enough) {
        return {Outcome::inconclusive, enough.error(), threads};
    }
    return {baseline_met(rule, baseline) && !on_top ? Outcome::already : Outcome::works,
            posture_text(id, thread), threads, Proof::read,
            findings_on(placement, attempt, baseline, binds_workload)};
}

void note_posture(Cell& cell, const Threads& threads, const Thread& inherited) {
    const LayerId id = cell.layer.id;
    const auto was_read = [&](const Thread& thread) { return thread.was_read(id); };
    if (!was_read(inherited) || !std::ranges::all_of(threads, was_read)) {
        return;
    }
    cell.inherited = posture_text(id, inherited);
    for (const Thread& thread : threads) {
        ++cell.threads.total;
        cell.threads.covered += layer(id).applied(thread, inherited) ? 1 : 0;
        add_once(cell.posture, printable(posture_text(id, thread)));
        if (const auto caveat = caveat_on(id, thread)) {
            add_finding(cell, *caveat);
        }
    }
    cell.applied = applied_from(cell.threads);
}

} // namespace stackrig
