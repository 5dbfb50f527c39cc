#include "trials/trial.hpp"

#include <algorithm>

namespace stackrig {
namespace {

void add_transcripts(Trial& trial, const TrialTarget& target) {
    int tried = 0;
    bool has_failed = false;
    for (const std::size_t place : trial.rests_on) {
        const Launch& launch = target.evidence().launches.at(place);
        has_failed = has_failed || launch.stack.empty();
        const char* stacked =
            !has_failed && tried++ < target.options().repeat ? "trial" : "confirm with";
        append(trial.launches,
               transcripts_of(launch, launch.stack.empty() ? "confirm without" : stacked));
    }
}

} // namespace

std::vector<std::vector<Trial>> run_trials(const std::vector<Experiment>& experiments) {
    std::vector<Inquiry> inquiries;
    for (const auto& [target, stack, standard] : experiments) {
        Expected<> possible;
        for (const Placement& placement : stack) {
            possible = possible.and_then([&, on = target] { return on->can_try(placement); });
        }
        Inquiry& inquiry = inquiries.emplace_back(
            Inquiry{target, target->subject_of(stack), standard.value_or(target->standard())});
        if (possible) {
            target->baseline(target->launcher_for(stack));
        } else {
            inquiry.subject.obstacle = {Reason::Kind::cannot_try, {printable(possible.error())}};
        }
    }
    std::vector<std::vector<Trial>> all;
    for (const Judgement& judgement : collect_for(inquiries)) {
        const std::size_t index = all.size();
        std::vector<Trial>& trials = all.emplace_back();
        for (const Placement& placement : experiments[index].stack) {
            Trial trial = open_trial(placement);
            trial.subject = inquiries[index].subject;
            trial.place = trials.size();
            trial.take(judgement.verdicts.at(trial.place));
            add_transcripts(trial, *inquiries[index].target);
            trials.push_back(std::move(trial));
        }
    }
    return all;
}

Trial untried(Trial trial, const Reason& obstacle) {
    trial.subject.obstacle = obstacle;
    trial.take(judge({}, trial.subject, {}).verdicts.front());
    return trial;
}

bool is_on_route(const Trial& trial, const Placement& placement) {
    return trial.route == placement.route.name && trial.runner == name_of(placement.runner);
}

bool is_trial_of(const Trial& trial, const Placement& placement) {
    return is_on_route(trial, placement) && trial.policy == placement.policy.name;
}

std::vector<LaunchRecord> transcripts_of(const Launch& launch, const std::string& purpose) {
    std::vector<LaunchRecord> records;
    for (const Start& start : launch.starts) {
        records.emplace_back(start.transcript.value()).purpose = purpose;
    }
    return records;
}

std::vector<PolicyLine> lines_of(const Policy& policy) {
    const Origin& origin = policy.origin;
    const bool has_texts = origin.has_unit_lines() && origin.lines.size() == origin.places.size();
    std::vector<PolicyLine> lines;
    lines.reserve(origin.places.size());
    for (std::size_t i = 0; i < origin.places.size(); ++i) {
        lines.push_back({origin.places[i], {}, has_texts ? printable(origin.lines[i]) : ""});
    }
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        for (const OtherSetting& each : others->settings) {
            lines.push_back({each.place, each.key});
        }
    }
    return lines;
}

Trial open_trial(const Placement& placement) {
    Trial trial;
    trial.runner = name_of(placement.runner);
    trial.route = placement.route.name;
    trial.policy = placement.policy.name;
    trial.policy_files = placement.policy.files;
    trial.places = lines_of(placement.policy);
    trial.rung = rung_of(placement);
    return trial;
}

bool another_may_land(LayerId layer) {
    // Profiles, domains and maps are not ordered from strict to mild.
    return layer == LayerId::apparmor || layer == LayerId::selinux || layer == LayerId::user_ns;
}

Effort rung_of(const Placement& placement) {
    if (placement.runner != Runner::option || placement.route.redeploys) {
        return Effort::redeploy;
    }
    const LayerId id = placement.policy.layer();
    const bool needs_profile =
        id == LayerId::seccomp || id == LayerId::apparmor || id == LayerId::selinux;
    return needs_profile ? Effort::policy : Effort::trivial;
}

} // namespace stackrig
