#include "layers/seccomp_profile.hpp"

#include "layers/syscalls.hpp"

#include <linux/seccomp.h>

namespace stackrig {

bool refuses(std::uint32_t action) {
    const std::uint32_t kind = action & SECCOMP_RET_ACTION_FULL;
    // The kernel kills for an action that it does not know.
    return kind != SECCOMP_RET_ALLOW && kind != SECCOMP_RET_LOG && kind != SECCOMP_RET_USER_NOTIF;
}

bool leaves_to_a_tracer(const SeccompRule& rule, const std::string& call) {
    const auto traces = [](std::uint32_t action) {
        return (action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE;
    };
    if (!rule.profile) {
        return false;
    }
    bool decided = false;
    for (const SeccompProfile::Clause& clause : rule.profile->clauses) {
        if (clause.calls.contains(call)) {
            if (traces(clause.action)) {
                return true;
            }
            decided = decided || !clause.is_conditional();
        }
    }
    return !decided && traces(rule.profile->fallback);
}

SeccompProfile profile_of(const SeccompRule& rule) {
    if (rule.profile) {
        return *rule.profile;
    }
    // In the order of SeccompRule::Action.
    const std::array<std::uint32_t, 4> actions{
        SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(rule.error_number), SECCOMP_RET_KILL_PROCESS,
        SECCOMP_RET_KILL_THREAD, SECCOMP_RET_LOG};
    const std::uint32_t refusal = actions.at(static_cast<std::size_t>(rule.action));
    const bool allow = rule.list == SeccompRule::List::allow;
    SeccompProfile profile{.fallback = allow ? refusal : SECCOMP_RET_ALLOW,
                           .architectures = host_architectures()};
    Syscalls listed = rule.calls;
    if (rule.clone3_gets_enosys()) {
        listed.erase("clone3");
        profile.clauses.push_back({{"clone3"}, SECCOMP_RET_ERRNO | ENOSYS});
    }
    profile.clauses.push_back({listed, allow ? SECCOMP_RET_ALLOW : refusal});
    return profile;
}

SeccompRule rule_for(SeccompProfile profile) {
    Syscalls allowed;
    Syscalls refused;
    for (const SeccompProfile::Clause& clause : profile.clauses) {
        if (refuses(clause.action) || !clause.is_conditional()) {
            (refuses(clause.action) ? refused : allowed).merge(Syscalls(clause.calls));
        }
    }
    std::erase_if(allowed, [&](const std::string& call) { return refused.contains(call); });
    const bool allow = refuses(profile.fallback);
    return {.list = allow ? SeccompRule::List::allow : SeccompRule::List::deny,
            .calls = allow ? allowed : refused,
            .spare_clone3 = false,
            .profile = std::make_shared<const SeccompProfile>(std::move(profile))};
}

SeccompRule for_capabilities(const SeccompRule& rule, CapabilitySet held) {
    if (!rule.profile) {
        return rule;
    }
    SeccompProfile profile = *rule.profile;
    std::erase_if(profile.clauses, [&](const SeccompProfile::Clause& clause) {
        return (clause.with_all & ~held) != 0 || (clause.with_none & held) != 0;
    });
    for (SeccompProfile::Clause& clause : profile.clauses) {
        clause.with_all = clause.with_none = 0;
    }
    profile.text.clear();
    return rule_for(std::move(profile));
}

} // namespace stackrig
