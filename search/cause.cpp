#include "search/easing.hpp"

#include "host/progress.hpp"
#include "host/text.hpp"
#include "judge/least.hpp"
#include "layers/capabilities.hpp"
#include "search/variation.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Proves the least of `suspects` that the engine needs, if allowing them all is enough.
template <typename ListRule>
void prove_among(const Strings& suspects, const ListRule& rule, Variation& variation, Cause& cause,
                 decltype(&least_enough) narrow = least_enough) {
    const auto enough = [&](const Strings& allowed) {
        return !allowed.empty() && variation.passes(allowing(rule, allowed));
    };
    if (!cause.proven && enough(suspects)) {
        cause.needs = narrow(suspects, enough);
        cause.proven = enough(cause.needs);
    }
}

/// A guess that falls short costs one launch, and proves nothing.
template <typename ListRule>
void prove_guess(const Strings& guess, const Strings& suspects, const ListRule& rule,
                 Variation& variation, Cause& cause) {
    Strings likely = filtered(suspects, [&](const std::string& each) { return has(guess, each); });
    prove_among(likely, rule, variation, cause, least_of_likely);
}

/// The engine's error may name the call or the capability that it was refused.
Strings words_of_error(const Cause& cause) {
    return split(cause.summary, " \t\n:;,.()'\"");
}

void blame_syscalls(const SeccompRule& rule, const Strings& hint, Variation& variation,
                    Cause& cause) {
    const Strings forbidden = names_in(forbidden_by(rule));
    prove_guess(hint, forbidden, rule, variation, cause);
    if (cause.proven) {
        return;
    }
    const Syscalls logged = variation.logged_calls(rule);
    cause.needs.assign(logged.begin(), logged.end());
    prove_among(Strings(cause.needs), rule, variation, cause, least_of_likely);
    // Where the kernel is silent, any call that the rule forbids may be the one.
    prove_guess(words_of_error(cause), forbidden, rule, variation, cause);
    prove_among(forbidden, rule, variation, cause);
}

/// A route may cost a protection by itself, as a flag that changes the engine's mode does. No
/// sandbox needs to set the clock and to reboot, so a loss with either one dropped is the route's.
bool is_routes_loss(const CapDropRule& rule, Variation& variation) {
    return std::ranges::all_of(std::array{"CAP_SYS_TIME", "CAP_SYS_BOOT"}, [&](const char* name) {
        Strings others = capability_names(rule.dropped);
        return std::erase(others, name) > 0 && !variation.passes(allowing(rule, others));
    });
}

void blame_capabilities(const CapDropRule& rule, const Strings& hint, const Threads& bare,
                        Variation& variation, Cause& cause) {
    const Strings dropped = capability_names(rule.dropped);
    // Setting a sandbox up takes some of these, and so does passing on the few that it keeps.
    Strings usual = split("CAP_SYS_ADMIN CAP_SETUID CAP_SETGID CAP_SETFCAP CAP_DAC_OVERRIDE "
                          "CAP_NET_ADMIN CAP_SYS_CHROOT");
    for (const Thread& thread : bare) {
        const Strings kept = capability_names(thread.capabilities.reachable());
        append(usual,
               kept.size() * 2 < capability_numbers(all_capabilities()).size() ? kept : Strings{});
    }
    append(usual, words_of_error(cause));
    prove_guess(hint, dropped, rule, variation, cause);
    prove_guess(usual, dropped, rule, variation, cause);
    // Fewer runtimes take these, and each suspect costs a launch.
    append(usual, {"CAP_SETPCAP", "CAP_MKNOD", "CAP_CHOWN"});
    prove_guess(usual, dropped, rule, variation, cause);
    prove_among(dropped, rule, variation, cause);
}

void blame_limit(std::uint64_t failing, Variation& variation, Cause& cause) {
    constexpr std::uint64_t most_tasks = 1U << 16U;
    std::uint64_t passing = failing * 2;
    for (; !variation.passes(PidsMaxRule{passing}); passing *= 2) {
        failing = passing;
        if (passing > most_tasks) {
            return;
        }
    }
    // Each limit that is named here has passed a rerun.
    cause.proven = true;
    cause.needs = {fmt::format("{} tasks", passing)};
    while (passing - failing > 1) {
        const std::uint64_t middle = (passing + failing) / 2;
        (variation.passes(PidsMaxRule{middle}) ? passing : failing) = middle;
        cause.needs = {fmt::format("{} tasks", passing)};
    }
}

void blame_settings(const SettingsRule& rule, Variation& variation, Cause& cause) {
    prove_among(distinct(rule.settings, lifting_of), rule, variation, cause);
    const auto blamed = filtered(rule.settings, [&](const OtherSetting& each) {
        return has(cause.needs, lifting_of(each));
    });
    // To run as root is no cure.
    if (std::ranges::any_of(blamed, &OtherSetting::sets_user)) {
        const Strings others =
            distinct(filtered(blamed, &OtherSetting::is_in_baseline), &OtherSetting::place);
        cause.needs.clear();
        cause.remark = "it fails as the user that the file names, so give that user the files, the "
                       "port or the ambient capability that it lacks" +
                       (others.empty() ? "" : ", or loosen " + first_few(others));
    }
}

bool is_about_a_loss(const Goal& goal) {
    return has(goal, Claim::posture);
}

void blame_rule(EngineUnderTest& target, const Stack& stack, std::size_t place, const Goal& goal,
                Deadline deadline, const Strings& hint, Cause& cause) {
    Variation variation(target, stack, place, goal, deadline);
    if (!has(std::array{LayerId::user_ns, LayerId::no_new_privs}, stack.at(place).policy.layer())) {
        variation.require_time({});
    }
    std::visit(Overloaded{
                   [&](const SeccompRule& r) { blame_syscalls(r, hint, variation, cause); },
                   [&](const AppArmorRule& r) { blame_profile(r, target.rig(), variation, cause); },
                   [&](const SELinuxRule& r) { blame_domain(r, target.rig(), variation, cause); },
                   [&](const CapDropRule& r) {
                       if (is_about_a_loss(goal) && is_routes_loss(r, variation)) {
                           cause.remark = "even with only CAP_SYS_TIME or CAP_SYS_BOOT dropped";
                           return;
                       }
                       // A file's own lines may add a capability too, which no variation does.
                       if (is_about_a_loss(goal) && !stack.at(place).policy.origin.lines.empty() &&
                           variation.passes(r)) {
                           return;
                       }
                       const Baseline& bare = target.baseline(target.launcher_for(stack));
                       blame_capabilities(r, hint, bare.runs.front().settled_threads(), variation,
                                          cause);
                   },
                   [&](const PidsMaxRule& r) {
                       if (!is_about_a_loss(goal)) {
                           blame_limit(r.max, variation, cause);
                       }
                   },
                   [&](const SettingsRule& r) { blame_settings(r, variation, cause); },
                   // These have no parts to allow. The engine's own words name what failed.
                   [](const UserNsRule&) {},
                   [](const NoNewPrivsRule&) {},
               },
               stack.at(place).policy.rule);
    variation.note_lost_records(cause);
}

} // namespace

Strings guess_from(const Impairments& refused) {
    // Of two that would do, the lesser comes first.
    static const std::vector<std::pair<std::string, Strings>> calls_that_take{
        {"CAP_CHOWN", split("chown fchown fchownat lchown")},
        {"CAP_NET_BIND_SERVICE", split("bind")},
        {"CAP_DAC_READ_SEARCH", split("chdir fchdir lstat newfstatat open openat stat statx")},
        {"CAP_DAC_OVERRIDE",
         split("access bind chdir faccessat faccessat2 fchdir lstat mkdir mkdirat newfstatat open "
               "openat rename renameat2 stat statx symlink symlinkat unlink unlinkat")},
        {"CAP_FOWNER", split("chmod fchmod fchmodat utimensat")},
        {"CAP_IPC_LOCK", split("mlock mlock2 mlockall")},
        {"CAP_KILL", split("kill tgkill")},
        {"CAP_MKNOD", split("mknod mknodat")},
        {"CAP_NET_ADMIN", split("netlink")},
        {"CAP_NET_RAW", split("socket")},
        {"CAP_SETGID", split("setgid setgroups setregid setresgid")},
        {"CAP_SETPCAP", split("capset prctl")},
        {"CAP_SETUID", split("setuid setreuid setresuid")},
        {"CAP_SYS_ADMIN", split("clone mount pivot_root seccomp sethostname setns unshare")},
        {"CAP_SYS_CHROOT", split("chroot")},
        {"CAP_SYS_NICE", split("sched_setscheduler setpriority")},
        {"CAP_SYS_RESOURCE", split("prlimit64 setrlimit")},
        {"CAP_SYS_TIME", split("adjtimex clock_adjtime clock_settime settimeofday")}};
    Strings guess;
    for (const Impairment& each : refused) {
        add_once(guess, each.name);
        for (const auto& [capability, calls] : calls_that_take) {
            if (has(calls, each.name)) {
                add_once(guess, capability);
            }
        }
    }
    return guess;
}

Cause find_cause(EngineUnderTest& target, const Stack& guilty, const Verdict& verdict,
                 Deadline deadline, const Strings& hint) {
    progress(target.engine().name + ": looking for the cause");
    // What is allowed must be enough to pass, and not only to start.
    Goal goal = claims_refuted_by(verdict);
    add_once(goal, Claim::no_refusals);
    Cause cause{.summary = join(verdict.why.values, " "), .layers = verdict.blamed};
    try {
        for (std::size_t place = 0; place < guilty.size(); ++place) {
            // "settings" alone would not tell a reader which of them is in the conflict.
            // A filter that takes the place of the engine's loses more for each call that it
            // allows.
            const LayerId id = guilty[place].policy.layer();
            const bool replaces = is_about_a_loss(goal) && id == LayerId::seccomp &&
                                  guilty[place].route.target() == PolicyTarget::sandbox;
            if ((guilty.size() == 1 && !replaces) || id == LayerId::settings) {
                blame_rule(target, guilty, place, goal, deadline,
                           hint.empty() ? guess_from(verdict.why.impairments) : hint, cause);
            }
        }
    } catch (const OutOfTime&) {
        cause.cut_short = true;
    }
    std::ranges::sort(cause.needs);
    return cause;
}

} // namespace stackrig
