#include "trials/read_back.hpp"

#include "layers/layer.hpp"
#include "results/verdict.hpp"
#include "trials/settings_reach.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

Fit fit_of(const Rule& rule, const Posture& thread) {
    const LayerId id = layer_of(rule);
    return thread.unread.contains(id) ? Fit::unknown : layer(id).fit(rule, thread);
}

/// Whether some run of the baseline may have met the rule in every thread.
bool baseline_met(Rule rule, const Baseline& baseline) {
    // A user namespace alone must not make it look as if a capability had been dropped.
    if (auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        cap_drop->dropped &= ~cap_drop->regained;
    }
    return std::ranges::any_of(baseline.runs, [&](const Attempt& run) {
        return std::ranges::all_of(run.settled_threads(), [&](const Posture& thread) {
            const Fit fit = fit_of(rule, thread);
            return fit == Fit::satisfies || fit == Fit::unknown;
        });
    });
}

/// What the policy took away or brought along, in any layer.
Strings side_effects(LayerId own, const Stack& stack, const Posture& before, const Posture& after) {
    Strings notes;
    for (const LayerId id : all_layers) {
        // Each other layer of the stack speaks for itself.
        if (before.unread.contains(id) || after.unread.contains(id) ||
            (id != own && has_layer(stack, id))) {
            continue;
        }
        if (const auto lost = layer(id).loosened(before, after)) {
            notes.push_back(*lost);
        } else if (id != own && layer(id).applied(after, before)) {
            notes.push_back(
                fmt::format("{} comes with it: {}", name_of(id), layer(id).show(after)));
        }
    }
    return notes;
}

} // namespace

ReadBack read_back(const Placement& placement, const Stack& stack, const Attempt& attempt,
                   const Baseline& baseline) {
    const Rule& rule = placement.policy.rule;
    const LayerId id = layer_of(rule);
    const Layer& own = layer(id);
    ReadBack result;
    if (!attempt.saw_engine()) {
        result.detail = "the workload passed, but the engine process was not there to be read";
        return result;
    }
    if (const auto* others = std::get_if<SettingsRule>(&rule)) {
        if (auto beyond = beyond_settings(*others, placement.route, attempt)) {
            return *beyond;
        }
    }
    Threads before;
    for (const Attempt& run : baseline.runs) {
        append(before, run.settled_threads());
    }

    // A thread counts only if it carried the policy every time that it was read.
    std::map<pid_t, bool> covered;
    std::map<Fit, Posture> examples;
    bool adds = true;
    for (const Reading& reading : attempt.readings) {
        for (const Posture& thread : threads_of(reading.engine)) {
            const bool on_top = !thread.unread.contains(id) && own.adds(rule, thread, before);
            Fit fit = fit_of(rule, thread);
            if (fit == Fit::unknown && on_top) {
                add_once(result.notes, std::string("the policy could be counted, but not read"));
                fit = Fit::satisfies;
            }
            adds = adds && on_top;
            examples.insert_or_assign(fit, thread);
            covered.try_emplace(thread.id, true).first->second &= fit == Fit::satisfies;
        }
    }
    result.threads.total = static_cast<int>(covered.size());
    result.threads.covered =
        static_cast<int>(std::ranges::count(covered, true, &std::pair<const pid_t, bool>::second));

    if (examples.contains(Fit::complains)) {
        result.outcome = Outcome::not_landed;
        result.detail = "the policy enforces nothing: " + own.show(examples[Fit::complains]);
    } else if (examples.contains(Fit::misses)) {
        result.outcome = Outcome::not_landed;
        result.detail = "the engine process has " + own.show(examples[Fit::misses]);
    } else if (examples.contains(Fit::unknown)) {
        result.detail = "the layer could not be read from the engine process";
    } else {
        const Posture& after = examples[Fit::satisfies];
        result.outcome = baseline_met(rule, baseline) && !adds ? Outcome::already : Outcome::works;
        result.detail = own.show(after);
        // Threads of one process may differ, so leader is set against leader.
        append(result.notes,
               side_effects(id, stack, before.at(0), attempt.settled_threads().at(0)));
        if (const auto caveat = own.caveat(after)) {
            result.notes.push_back(*caveat);
        }
    }
    return result;
}

void note_posture(Cell& cell, LayerId id, const Threads& threads, const Posture& inherited) {
    const auto unread = [&](const Posture& thread) { return thread.unread.contains(id); };
    if (unread(inherited) || std::ranges::any_of(threads, unread)) {
        return;
    }
    const Layer& own = layer(id);
    cell.inherited = own.show(inherited);
    for (const Posture& thread : threads) {
        ++cell.threads.total;
        cell.threads.covered += own.applied(thread, inherited) ? 1 : 0;
        add_once(cell.posture, printable(own.show(thread)));
        if (const auto caveat = own.caveat(thread)) {
            add_once(cell.notes, *caveat);
        }
    }
    cell.applied = applied_from(cell.threads);
}

} // namespace stackrig
