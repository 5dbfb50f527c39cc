#include "search/easing.hpp"

#include "host/lsm.hpp"
#include "host/progress.hpp"
#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "layers/equivalent_calls.hpp"
#include "layers/filter_profile.hpp"
#include "layers/syscalls.hpp"
#include "search/variation.hpp"
#include "trials/trial.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// What the engine lacked anyway is no gain.
bool forbids_something(const Rule& rule, EngineUnderTest& target, const Threads& bare) {
    const auto some_thread = [&](const auto& would_lose) {
        return std::ranges::any_of(bare, would_lose);
    };
    return std::visit(
        Overloaded{
            [&](const SeccompRule& r) {
                return some_thread([forbidden = forbidden_by(r)](const Thread& thread) {
                    return takes_something_away(forbidden, thread);
                });
            },
            [&](const CapDropRule& r) {
                return some_thread([&](const Thread& thread) {
                    return (thread.capabilities.reachable() & r.dropped & ~r.regained) != 0;
                });
            },
            [&](const PidsMaxRule& r) {
                return some_thread([&](const Thread& thread) {
                    return !thread.pids_max || *thread.pids_max > r.max;
                });
            },
            [&](const AppArmorRule& r) {
                return target.rig().lsm().provide(r) &&
                       target.control({"", r}).result != Control::Result::does_not_bite;
            },
            // Its control was made before the amendment.
            [](const SELinuxRule& r) {
                return r.probe.empty() || selinux_refuses(r.context, "read", r.probe);
            },
            [](const auto&) { return false; },
        },
        rule);
}

/// Twice a limit that passes, since one at the edge is a race.
Strings tasks_to_allow(EngineUnderTest& target, const Placement& placement) {
    constexpr std::uint64_t most_tasks = 1U << 16U;
    Variation variation(target, {placement}, 0);
    for (std::uint64_t max = 2 * std::get<PidsMaxRule>(placement.policy.rule).max;
         max <= most_tasks; max *= 2) {
        if (variation.passes(PidsMaxRule{max})) {
            return {std::to_string(2 * max)};
        }
    }
    return {};
}

/// Empty if no rerun has shown what would be enough.
Strings needs_of(EngineUnderTest& target, const Placement& placement, Trial& failed) {
    if (failed.outcome == Outcome::not_landed) {
        // An engine that keeps some capabilities for itself may still let go of the others.
        const auto* rule = std::get_if<CapDropRule>(&placement.policy.rule);
        CapabilitySet kept = 0;
        for (const ThreadKind& kind : failed.postures) {
            kept |= kind.role == Role::helper ? 0 : kind.posture.capabilities.reachable();
        }
        return rule == nullptr ? Strings{} : capability_names(kept & rule->dropped);
    }
    if (!harms(failed) || !failed.cause) {
        return {};
    }
    if (placement.policy.layer() == LayerId::pids_max) {
        return failed.outcome == Outcome::weakens ? Strings{} : tasks_to_allow(target, placement);
    }
    if (!failed.cause->proven || failed.cause->cut_short) {
        failed.cause = find_cause(target, {placement}, failed, Deadline::max());
    }
    return failed.cause->proven ? failed.cause->needs : Strings{};
}

/// Nothing if the policy would then forbid nothing.
std::optional<Trial> try_allowing(EngineUnderTest& target, const Placement& placement,
                                  const Strings& allowed) {
    const Placement milder = eased(placement, allowed);
    std::optional<DomainAmendment> amendment;
    if (const auto* domain = std::get_if<SELinuxRule>(&milder.policy.rule)) {
        amendment.emplace(target.rig(), *domain).allow(allowed);
    }
    const Baseline& baseline = target.baseline(target.launcher_for({milder}));
    std::optional<Trial> trial;
    if (can_express(milder) &&
        forbids_something(milder.policy.rule, target, baseline.runs.front().settled_threads())) {
        trial = try_in_place_of_given(target, milder, allowed);
    }
    if (amendment) {
        amendment->withdraw();
    }
    return trial;
}

std::optional<Trial> ease_from(Strings allowed, EngineUnderTest& target,
                               const Placement& placement) {
    std::optional<Trial> trial;
    // What keeps the engine running may not be all that it needs to protect itself, or all that it
    // takes back for itself. Each round allows more of a finite list.
    const bool is_list =
        has(std::array{LayerId::seccomp, LayerId::cap_drop}, placement.policy.layer());
    for (std::size_t known = 0; allowed.size() > known;) {
        known = allowed.size();
        std::ranges::sort(allowed);
        auto next = try_allowing(target, placement, allowed);
        if (!next) {
            break;
        }
        trial = std::move(next);
        for (const std::string& need :
             is_list ? needs_of(target, eased(placement, allowed), *trial) : Strings{}) {
            add_once(allowed, need);
        }
    }
    return trial;
}

/// Those that a rule drops, and that the engine's threads do not hold anyway.
Strings dropped_in_vain(EngineUnderTest& target, const Placement& placement) {
    const auto* rule = std::get_if<CapDropRule>(&placement.policy.rule);
    CapabilitySet dropped = rule == nullptr ? 0 : rule->dropped;
    for (const Thread& thread :
         target.baseline(target.launcher_for({placement})).runs.front().settled_threads()) {
        dropped &= ~thread.capabilities.reachable();
    }
    return capability_names(dropped);
}

void note_what_is_open(const ProbeRun& run, Trial& trial) {
    Finding open{Finding::Kind::still_open};
    Strings unknown;
    bool answered = false;
    for (const probe::Description& each : probe::catalog) {
        const Answer answer = run.of(Side::engine, each.name).answer;
        if (each.kind != ProbeKind::primitive) {
            continue;
        }
        answered = answered || answer != Answer::unknown;
        if (answer == Answer::open || answer == Answer::unknown) {
            (answer == Answer::open ? open.values : unknown).emplace_back(each.name);
        }
    }
    if (answered) {
        trial.origin.push_back(open);
    }
    if (!unknown.empty()) {
        trial.origin.push_back({Finding::Kind::not_probed, {}, answered ? unknown : run.gaps});
    }
}

} // namespace

Placement eased(Placement placement, const Strings& allowed) {
    Policy& policy = placement.policy;
    policy.name += "+needs";
    policy.files.clear();
    policy.origin.lines.clear();
    policy.rule = std::visit(
        Overloaded{
            [&](const SeccompRule& r) -> Rule { return allowing(r, allowed); },
            [&](const CapDropRule& r) -> Rule { return allowing(r, allowed); },
            [&](const AppArmorRule& r) -> Rule { return ProfileText(r).copy(allowed, false); },
            [&](const PidsMaxRule& r) -> Rule {
                return PidsMaxRule{parse_number<std::uint64_t>(allowed.back()).value_or(r.max)};
            },
            [](const auto& r) -> Rule { return r; },
        },
        policy.rule);
    return placement;
}

Trial try_in_place_of_given(EngineUnderTest& target, const Placement& placement,
                            const Strings& allowed) {
    const LayerId id = placement.policy.layer();
    progress(fmt::format("{}: {} '{}' on {}", target.engine().name, name_of(id),
                         placement.policy.name, placement.route.name));
    Trial trial = try_alone(target, placement);
    trial.origin.push_back({Finding::Kind::had_to_allow, id, allowed});
    if (holds(trial)) {
        note_what_is_open(
            probed_answers(target.evidence(), trial.subject).after.value_or(ProbeRun{}), trial);
    }
    append(trial.findings, trial.origin);
    return trial;
}

std::optional<Trial> try_eased(EngineUnderTest& target, const Placement& placement, Trial& failed) {
    // Each step of a search costs a daemon a restart, so it first asks whether any drop can matter.
    if (const Strings vain = dropped_in_vain(target, placement);
        !vain.empty() && placement.route.host_wide() && harms(failed)) {
        if (auto trial = ease_from(vain, target, placement); !trial || !holds(*trial)) {
            return trial;
        }
    }
    return ease_from(needs_of(target, placement, failed), target, placement);
}

std::optional<Placement> merged_with_own(const Placement& placement, const Baseline& baseline) {
    const auto* rule = std::get_if<SeccompRule>(&placement.policy.rule);
    const Threads threads = baseline.runs.front().settled_threads();
    if (rule == nullptr || rule->profile || placement.route.target() != PolicyTarget::sandbox ||
        threads.empty() || !threads.front().filters || threads.front().filters->empty()) {
        return std::nullopt;
    }
    Placement merged = placement;
    merged.policy.name += "+own";
    merged.policy.rule = rule_for(profile_within(*threads.front().filters, *rule));
    return can_express(merged) ? std::optional(merged) : std::nullopt;
}

} // namespace stackrig
