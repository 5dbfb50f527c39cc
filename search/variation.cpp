#include "search/variation.hpp"

#include "host/audit.hpp"
#include "host/progress.hpp"
#include "layers/capabilities.hpp"
#include "layers/seccomp_profile.hpp"

#include <fmt/format.h>
#include <linux/seccomp.h>

namespace stackrig {

void LearningRounds::add(int launches, bool news, bool lost_records) {
    launches_ += launches;
    if (news || lost_records) {
        quiet_launches_ = 0;
        lost_records_ = lost_records;
    } else {
        quiet_launches_ += launches;
    }
}

bool LearningRounds::settled() const {
    // Some things happen only when threads race.
    constexpr int enough = 4;
    return quiet_launches_ >= enough;
}

std::string LearningRounds::text() const {
    const char* doubt = lost_records_ ? ", which lost audit records, so some may be missing"
                                      : ", which were still adding to them, so some may be missing";
    return fmt::format("{} launches{}", launches_, settled() ? "" : doubt);
}

Strings functions_lost(TrialTarget& target, const Stack& stack) {
    const auto [before, after] = target.probe(stack, target.launcher_for(stack));
    Strings lost;
    for (const probe::Description& each : probe::catalog) {
        if (each.kind == ProbeKind::function &&
            before.of(Side::sandbox, each.name).answer == Answer::open &&
            (!after || after->of(Side::sandbox, each.name).answer != Answer::open)) {
            lost.emplace_back(each.name);
        }
    }
    return lost;
}

void Variation::require_time(Milliseconds time) const {
    if (after(time) >= deadline_) {
        throw OutOfTime();
    }
}

LearningRounds Variation::learn(const std::function<bool()>& round) {
    constexpr int most_rounds = 20;
    target_.rig().files().renew_rootfs();
    LearningRounds rounds;
    for (int done = 0; done < most_rounds && !rounds.settled(); ++done) {
        // A trial's output goes to pipes, and a service's to the journal's sockets, for which an
        // engine may make other calls.
        output_ = done % 2 == 0 ? Capture::Channel::pipe : Capture::Channel::socket;
        const int launches = target_.launches();
        const int lossy = lossy_reruns_;
        const bool news = round();
        if (done >= 2 && lossy_reruns_ > lossy) {
            announce(target_.engine().name + ": still learning, since audit records were lost");
        }
        rounds.add(target_.launches() - launches, news, lossy_reruns_ > lossy);
    }
    output_ = Capture::Channel::pipe;
    return rounds;
}

Strings Variation::audited(const Rule& rule) {
    AuditStream audit;
    attempt(rule);
    AuditRecords read = audit.drain();
    lossy_reruns_ += read.lost ? 1 : 0;
    return std::move(read.records);
}

void Variation::note_lost_records(Cause& cause) const {
    if (lossy_reruns_ > 0 && !cause.proven) {
        cause.remark = "audit records were lost, so the engine may need more than is named";
    }
}

void Variation::put(const Rule& rule) {
    require_time({});
    stack_.at(place_).policy.rule = rule;
    stack_.at(place_).policy.origin.lines.clear();
}

bool Variation::meets_goal(const Rule& rule, bool restarts) {
    put(rule);
    Standard once{.accepted = target_.options().accepted,
                  .claims = {Claim::first_start, Claim::no_deaths},
                  .confirm = Standard::Confirm::nothing,
                  .closes = false,
                  .blames = false};
    append(once.claims, goal_);
    if (restarts) {
        once.claims.push_back(Claim::restart);
    }
    const Judgement judgement = target_.ask(target_.subject_of(stack_), once);
    refused_ = judgement.verdicts.front().why.impairments;
    return survives(judgement);
}

Attempt Variation::attempt(const Rule& rule, bool restarts) {
    put(rule);
    return last_ = target_.launch(stack_, target_.launcher_for(stack_), restarts, output_);
}

bool Variation::keeps_functions(const Rule& rule) {
    return passes(rule) && functions_lost(target_, stack_).empty();
}

Syscalls Variation::logged_calls(SeccompRule rule) {
    rule.action = SeccompRule::Action::log;
    rule.spare_clone3 = false;
    rule.profile.reset();
    return calls_logged_in(audited(rule), rule);
}

Syscalls calls_logged_in(const Strings& records, const SeccompRule& rule) {
    std::set<std::pair<std::uint32_t, int>> seen;
    for (const std::string& record : records) {
        const std::string code = audit_field(record, "code");
        if (code.starts_with("0x") &&
            parse_number<std::uint32_t>(code.substr(2), 16) == SECCOMP_RET_LOG) {
            seen.emplace(parse_number<std::uint32_t>(audit_field(record, "arch"), 16).value_or(0),
                         parse_number<int>(audit_field(record, "syscall")).value_or(-1));
        }
    }
    Syscalls calls;
    for (const Call& call : host_calls()) {
        if (seen.contains({call.audit_arch, call.number}) && rule.forbids(call.name)) {
            calls.insert(call.name);
        }
    }
    return calls;
}

SeccompRule allowing(SeccompRule rule, const Strings& calls) {
    if (rule.profile) {
        SeccompProfile profile = *rule.profile;
        const Syscalls allowed(calls.begin(), calls.end());
        for (SeccompProfile::Clause& clause : profile.clauses) {
            std::erase_if(clause.calls,
                          [&](const std::string& call) { return allowed.contains(call); });
        }
        profile.clauses.push_back({allowed, SECCOMP_RET_ALLOW});
        profile.text.clear();
        return rule_for(std::move(profile));
    }
    for (const std::string& call : calls) {
        if (rule.list == SeccompRule::List::allow) {
            rule.calls.insert(call);
        } else {
            rule.calls.erase(call);
        }
    }
    return rule;
}

CapDropRule allowing(CapDropRule rule, const Strings& capabilities) {
    for (const std::string& name : capabilities) {
        rule.dropped &= ~capability_named(name).value_or(0);
    }
    return rule;
}

std::string lifting_of(const OtherSetting& setting) {
    return "no " + setting.key;
}

SettingsRule allowing(SettingsRule rule, const Strings& liftings) {
    std::erase_if(rule.settings,
                  [&](const OtherSetting& each) { return has(liftings, lifting_of(each)); });
    return rule;
}

} // namespace stackrig
