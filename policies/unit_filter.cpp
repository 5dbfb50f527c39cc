#include "policies/unit_filter.hpp"

#include "host/wait.hpp"
#include "layers/seccomp_profile.hpp"
#include "policies/policy_file.hpp"

#include <linux/seccomp.h>

namespace stackrig {
namespace {

std::uint32_t unit_action(const Assignment& line, const std::string& word) {
    if (word == "kill") {
        return SECCOMP_RET_KILL_PROCESS;
    }
    constexpr int highest_errno = 4095;
    const int number = errno_named(upper_case(word)).value_or(parse_number<int>(word).value_or(-1));
    if (number < 0 || number > highest_errno) {
        line.fail("'" + word + "' is no action; write kill, or an errno such as EPERM");
    }
    return SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(number);
}

} // namespace

std::optional<Syscalls> UnitFilter::expand(const std::string& name) const {
    if (!name.starts_with('@')) {
        return syscalls_named(name);
    }
    return syscalls_named(name, groups_ == nullptr ? unit_groups() : *groups_);
}

void UnitFilter::take_list(const Assignment& line) {
    if (line.value.empty()) {
        list_.reset();
        calls_.clear();
        unknown_.clear();
        named_groups_.clear();
        return;
    }
    if (!list_) {
        list_ = line.inverts() ? SeccompRule::List::deny : SeccompRule::List::allow;
        const Syscalls implied = line.inverts() ? Syscalls{} : expand("@default").value();
        for (const std::string& call : implied) {
            calls_[call];
        }
    }
    for (const std::string& word : line.words()) {
        throw_if_interrupted();
        const auto colon = word.find(':');
        const std::string name = word.substr(0, colon);
        const auto action = colon == std::string::npos
                                ? std::nullopt
                                : std::optional(unit_action(line, word.substr(colon + 1)));
        const std::optional<Syscalls> calls = expand(name);
        if (!calls && !could_name_a_syscall(name)) {
            line.fail(unknown_syscall(name) + " A comment needs a line of its own");
        }
        if (action && !line.inverts()) {
            line.fail("systemd ignores '" + word + "' in an allow list; put it on a line with ~");
        }
        constexpr std::size_t most_words = 10'000;
        if (++words_ > most_words) {
            line.fail("the filter has over 10000 words; name each syscall once");
        }
        if (name.starts_with('@')) {
            named_groups_.emplace(name, line.place);
        } else {
            named_.insert(name);
        }
        if (line.inverts() && !calls) {
            unknown_.emplace(name, line.place);
        }
        const bool adds = action || line.inverts() == (list_ == SeccompRule::List::deny);
        for (const std::string& call : calls.value_or(Syscalls{})) {
            if (adds) {
                calls_[call] = action;
            } else {
                calls_.erase(call);
            }
        }
    }
}

void UnitFilter::take_error(const Assignment& line) {
    refusal_ = line.value.empty() ? std::nullopt : std::optional(unit_action(line, line.value));
}

std::optional<SeccompRule> UnitFilter::rule() const {
    if (!list_) {
        return std::nullopt;
    }
    const bool allow = list_ == SeccompRule::List::allow;
    const std::uint32_t refusal = refusal_.value_or(SECCOMP_RET_KILL_PROCESS);
    std::map<std::uint32_t, Syscalls> by_action;
    for (const auto& [call, own] : calls_) {
        by_action[own.value_or(allow ? SECCOMP_RET_ALLOW : refusal)].insert(call);
    }
    SeccompProfile profile{.fallback = allow ? refusal : SECCOMP_RET_ALLOW,
                           .architectures = host_architectures()};
    for (const auto& [action, calls] : by_action) {
        profile.clauses.push_back({calls, action});
    }
    SeccompRule rule = rule_for(std::move(profile));
    rule.error_number = static_cast<int>(refusal & SECCOMP_RET_DATA);
    rule.action = refusal == SECCOMP_RET_KILL_PROCESS ? SeccompRule::Action::kill
                                                      : SeccompRule::Action::error;
    by_action.erase(SECCOMP_RET_ALLOW);
    by_action.erase(refusal);
    if (by_action.empty() &&
        (refusal == SECCOMP_RET_KILL_PROCESS ||
         (rule.error_number > 0 && strerrorname_np(rule.error_number) != nullptr))) {
        rule.profile.reset();
    }
    return forbidden_by(rule).none() ? std::nullopt : std::optional(rule);
}

} // namespace stackrig
