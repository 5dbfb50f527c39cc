#include "trials/running_policy.hpp"

#include "layers/layer.hpp"
#include "reports/evidence.hpp"
#include "trials/container_fields.hpp"
#include "trials/trial.hpp"

namespace stackrig {
namespace {

/// A miss is a fact, whatever else is unknown.
void note_outcome(Trial& trial, Outcome outcome, const std::string& detail) {
    if (trial.outcome == Outcome::already ||
        (outcome == Outcome::not_landed && trial.outcome != outcome)) {
        trial.outcome = outcome;
        trial.detail = printable(detail);
    }
}

void hold_to_settings(const SettingsRule& rule, const Threads& threads, Trial& trial) {
    for (const OtherSetting& each : rule.settings) {
        const auto state = each.lines.empty() && each.promise.kind == Promise::Kind::none
                               ? state_of_setting(rule, each.key, {}, threads)
                               : state_of_promise(each.promise, threads);
        if (each.kind == OtherSetting::Kind::lifts ||
            (state && state->kind == SettingState::Kind::met)) {
            continue;
        }
        if (state && state->kind == SettingState::Kind::missed) {
            note_outcome(trial, Outcome::not_landed,
                         each.key + ": it has " + first_few(state->evidence));
            trial.settings.push_back(
                {each.key, Outcome::not_landed, state->proof, first_few(state->evidence)});
        } else if (each.kind == OtherSetting::Kind::impossible && !each.value.empty()) {
            note_outcome(trial, Outcome::inconclusive,
                         each.place + ": " + each.key + ": " + each.value);
        } else {
            note_outcome(trial, Outcome::inconclusive,
                         each.key + " cannot be read from a running process; `check` tries it");
        }
    }
}

} // namespace

Trial hold_to_policy(const Policy& policy, const Threads& threads, bool has_guest) {
    Trial trial;
    trial.route = "running";
    trial.policy = policy.name;
    trial.policy_files = policy.files;
    trial.places = lines_of(policy);
    trial.outcome = Outcome::already;
    trial.proof = Proof::read;
    if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
        hold_to_settings(*others, has_guest ? Threads{} : threads, trial);
        return trial;
    }
    const LayerId id = policy.layer();
    if (const auto supported = layer(id).host_supports(); !supported) {
        note_outcome(trial, Outcome::not_landed, supported.error());
    }
    for (const Thread& thread : threads) {
        const Fit fit = thread.was_read(id) ? layer(id).fit(policy.rule, thread) : Fit::unknown;
        ++trial.threads.total;
        if (fit == Fit::satisfies) {
            ++trial.threads.covered;
        } else if (fit != Fit::unknown) {
            note_outcome(trial, Outcome::not_landed, "it has " + posture_text(id, thread));
        } else {
            note_outcome(trial, Outcome::inconclusive,
                         id == LayerId::seccomp && !thread.filters
                             ? "its filters were only counted; give --filters to read them"
                             : "it could not be read");
        }
    }
    const bool is_for_code_inside =
        policy.origin.is_a_containers() || policy.origin.form == Origin::Form::seccomp_profile;
    if (has_guest && is_for_code_inside &&
        (id == LayerId::seccomp || id == LayerId::no_new_privs || id == LayerId::cap_drop)) {
        trial.outcome = Outcome::inconclusive;
        trial.detail = "it is meant for the code in a guest, which the host cannot read";
    }
    return trial;
}

} // namespace stackrig
