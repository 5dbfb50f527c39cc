#include "trials/exposure/summary.hpp"

#include "trials/exposure/observations.hpp"
#include "trials/exposure/setting_checks.hpp"

#include <algorithm>
#include <cerrno>

namespace stackrig {
namespace {

bool was_refused_by(const SeccompRule& rule, const Observation& seen) {
    const std::string call = failed_call(seen);
    return !call.empty() && rule.forbids(call) &&
           (seen.cause == probe::Cause::killed || seen.error == rule.error_number ||
            seen.error == ENOSYS);
}

/// Finds the layer or setting that has changed an answer.
class Attribution {
public:
    Attribution(TrialTarget& target, const Stack& stack, const ProbeRun& after)
        : target_(target), stack_(stack), after_(after) {}

    std::optional<std::string> cause_of(Side side, const std::string& probe) {
        const Observation seen = after_.of(side, probe);
        std::vector<const Placement*> suspects;
        for (const Placement& each : stack_) {
            const auto* filter = std::get_if<SeccompRule>(&each.policy.rule);
            if (filter != nullptr && seen.answer == Answer::closed &&
                was_refused_by(*filter, seen)) {
                return name_of(LayerId::seccomp);
            }
            if (could_change(each.policy.layer(), seen)) {
                suspects.push_back(&each);
            }
        }
        // Trying each by itself would cost a daemon a restart.
        const bool may_try = std::ranges::none_of(
            stack_, [](const Placement& each) { return each.route.host_wide(); });
        for (const Placement* suspect : suspects) {
            if (suspects.size() == 1 ||
                (may_try && alone(*suspect).of(side, probe).answer == seen.answer)) {
                const auto* settings = std::get_if<SettingsRule>(&suspect->policy.rule);
                return settings == nullptr ? name_of(suspect->policy.layer())
                                           : setting_behind(*settings, probe);
            }
        }
        return std::nullopt;
    }

private:
    [[nodiscard]] bool could_change(LayerId layer, const Observation& seen) const {
        if (stack_.size() == 1 || seen.answer == Answer::open) {
            return true;
        }
        // The probe runs no program that could gain a privilege.
        return layer != LayerId::no_new_privs &&
               (layer != LayerId::pids_max || seen.error == EAGAIN);
    }

    const ProbeRun& alone(const Placement& placement) {
        const auto [entry, fresh] = alone_.try_emplace(&placement);
        if (fresh) {
            entry->second =
                target_.probe({placement}, target_.launcher_for(stack_)).after.value_or(ProbeRun{});
        }
        return entry->second;
    }

    TrialTarget& target_;
    const Stack& stack_;
    const ProbeRun& after_;
    std::map<const Placement*, ProbeRun> alone_;
};

} // namespace

void note_exposure(EngineUnderTest& target, const std::optional<Stack>& stack) {
    const Stack applied = stack.value_or(Stack{});
    const Runner launcher = target.launcher_for(applied);
    const bool runs = target.available() && !target.baseline(launcher).fault;
    if (runs) {
        target.probe({}, launcher);
    }
    const ProbePair pair = probed_answers(target.evidence(), target.subject_of(applied));
    const ProbeRun& before = pair.before;
    const ProbeRun after = pair.after.value_or(ProbeRun{
        .sides = {},
        .gaps = runs ? Strings{"the engine did not run, so it was not probed"} : Strings{}});
    Attribution attribution(target, applied, after);
    std::vector<Exposure> all;
    for (const Side side : {Side::sandbox, Side::engine}) {
        // The health check of a service runs outside it.
        if (side == Side::sandbox && target.engine().shape == Engine::Shape::service) {
            continue;
        }
        for (const probe::Description& each : probe::catalog) {
            if (each.kind > ProbeKind::function) {
                continue;
            }
            Exposure& exposure = all.emplace_back(
                Exposure{side, each.kind, each.name, before.of(side, each.name), {}, {}});
            if (stack) {
                exposure.after = after.of(side, each.name);
            }
            if (exposure.was_closed_by_stack() ||
                has_opened(each.name, exposure.before, exposure.last())) {
                exposure.by = attribution.cause_of(side, each.name);
            }
        }
    }
    target.exposure = std::move(all);
    target.probe_gaps.clear();
    for (const std::string& gap : before.gaps) {
        target.probe_gaps.push_back("At its defaults, " + gap);
    }
    for (const std::string& gap : stack ? after.gaps : Strings{}) {
        target.probe_gaps.push_back("Under the stack, " + gap);
    }
    if (!before.of_container && before.of(Side::engine, "bpf").answer != Answer::unknown) {
        target.probe_gaps.emplace_back(
            "A stand-in answered for the engine's process. It cannot copy a "
            "Landlock domain, a ban on executable memory, resource limits, a "
            "cgroup's device and network rules, or open descriptors.");
    }
}

} // namespace stackrig
