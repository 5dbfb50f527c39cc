#include "search/tightest.hpp"

#include "judge/least.hpp"
#include "layers/capabilities.hpp"
#include "policies/document.hpp"
#include "search/easing.hpp"
#include "search/usage.hpp"
#include "search/variation.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <fnmatch.h>

namespace stackrig {
namespace {

struct Unloadable : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// A pattern for two paths that differ only in the end of one name, as temporary files do.
std::optional<std::string> pattern_for(const std::string& known, const std::string& path) {
    const std::size_t start = std::ranges::mismatch(known, path).in1 - known.begin();
    const auto rest = [&](const std::string& each) {
        return each.substr(std::min(each.find('/', start), each.size()));
    };
    const bool same_shape = known.size() == path.size() || known.ends_with("*" + rest(known));
    // A name at the top, such as /tmp against /var, is never a random one.
    if (!same_shape || rest(known) != rest(path) || known.find('/', 1) >= start) {
        return std::nullopt;
    }
    return path.substr(0, start) + "*" + rest(path);
}

bool covers(const std::string& pattern, const std::string& path) {
    return fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

/// All that the engine has asked for so far.
class ObservedAccesses {
public:
    /// Whether it is new. `repeated` says that the same work has run before.
    bool add(const Access& access, bool repeated) {
        const std::string sandboxes = state_directory().string() + "/";
        std::string target = access.subject;
        if (!access.permissions.empty()) {
            target = target.starts_with(sandboxes)
                         ? ""
                         : known_as(widened(target), repeated && contains(access.permissions, "w"));
        }
        const auto [entry, fresh] = permissions_.try_emplace(target);
        const std::size_t before = entry->second.size();
        entry->second.insert(access.permissions.begin(), access.permissions.end());
        return fresh || entry->second.size() > before;
    }

    [[nodiscard]] std::size_t size() const { return permissions_.size(); }

    /// While it learns, a profile lets any program run under itself, and logs which did.
    [[nodiscard]] AppArmorRule profile(const std::string& name, bool learning) const {
        std::string text = fmt::format(
            "# Learned by stackrig. It allows what the workloads did, and little else.\n"
            "abi <abi/3.0>,\n\n"
            "# Set this to the folder that holds your bundles, roots and state.\n"
            "@{{SANDBOXES}}={}\n\n"
            "profile {} flags=(attach_disconnected,mediate_deleted{}) {{\n"
            "  # Without this, not even root could stop the engine.\n  signal (receive),\n{}",
            toml_quote(state_directory().string()), name, learning ? ",complain" : "",
            learning ? "  audit /** ix,\n" : "");
        for (const auto& [target, letters] : permissions_) {
            const Access access{target, {letters.begin(), letters.end()}};
            text +=
                fmt::format("  {}{},\n", target.empty() ? "@{SANDBOXES}/{,**}" : "", access.rule());
        }
        const std::string probe = "/etc/shadow";
        return {.profile = name,
                .probe = permissions_.contains(probe) ? "" : probe,
                .source = LsmSource{name + ".apparmor", text + "}\n"}};
    }

private:
    /// A file that only a later run writes has a name that changes, so it joins the earlier one's.
    std::string known_as(const std::string& path, bool may_be_random) {
        for (const auto& [known, letters] : permissions_) {
            if (covers(known, path)) {
                return known;
            }
        }
        for (auto known = permissions_.begin(); may_be_random && known != permissions_.end();
             ++known) {
            if (const auto pattern =
                    known->second.contains('w') ? pattern_for(known->first, path) : std::nullopt) {
                std::set<char> letters = permissions_.extract(known).mapped();
                // A launch and its relaunch have each brought a name of their own.
                std::erase_if(permissions_, [&](const auto& each) {
                    return covers(*pattern, each.first) &&
                           std::ranges::includes(letters, each.second);
                });
                permissions_[*pattern].merge(letters);
                return *pattern;
            }
        }
        return path;
    }

    /// By path or rule. The sandboxes' own files are under the empty one.
    std::map<std::string, std::set<char>> permissions_;
};

bool looks_random(std::string_view digits) {
    constexpr std::size_t shortest = 5;
    return digits.size() >= shortest && digits.find_first_of("0123456789") != std::string::npos;
}

std::string widened_part(const std::string& part) {
    if (contains(part, "stackrig-") || parse_number<std::uint64_t>(part)) {
        return "*";
    }
    // The kernel calls a file that has no name yet by its inode.
    if (part.starts_with('#') && parse_number<std::uint64_t>(part.substr(1))) {
        return "#*";
    }
    std::string result;
    for (std::size_t at = 0; at < part.size();) {
        const std::size_t end =
            std::min(part.find_first_not_of("0123456789abcdef", at), part.size());
        const std::string run = part.substr(at, std::max<std::size_t>(end - at, 1));
        result += looks_random(run) ? "*" : run;
        at += run.size();
    }
    return result;
}

} // namespace

Learned learn_syscalls(EngineUnderTest& target, const Stack& stack) {
    // The runtimes of C and Go make these at moments that no number of runs is sure to meet.
    const Strings by_chance{"madvise", "mremap", "rt_sigprocmask", "sigaltstack", "tgkill"};

    Variation variation(target, stack, stack.size() - 1);
    SeccompRule rule{.list = SeccompRule::List::allow, .calls = syscall_groups().at("@default")};
    rule = allowing(rule, by_chance);
    std::size_t learned = 0;
    const LearningRounds rounds = variation.learn([&] {
        const Syscalls fresh = variation.logged_calls(rule);
        learned += fresh.size();
        rule = allowing(rule, {fresh.begin(), fresh.end()});
        return !fresh.empty();
    });
    if (learned == 0) {
        return {std::nullopt, "the kernel logged no call: the route does not reach the engine, or "
                              "this host gives the rig no audit records"};
    }
    // It can do no more than clone, and a newer libc would turn to it.
    if (!rule.forbids("clone")) {
        rule = allowing(rule, {"clone3"});
    }
    return {rule, fmt::format("systemd's @default, {}, and {} calls seen in {}",
                              join(by_chance, ", "), learned, rounds.text())};
}

Learned learn_capabilities(EngineUnderTest& target, const Stack& stack, bool keeps_functions,
                           bool is_hurried) {
    Variation variation(target, stack, stack.size() - 1, goal_of(target.options()));
    const CapDropRule none{all_capabilities()};
    const auto least_that = [&](bool (Variation::*passes)(const Rule&)) {
        const auto enough = [&](const Strings& kept) {
            return (variation.*passes)(allowing(none, kept));
        };
        // The refused calls mostly say what it lacks, in far fewer launches than halving takes.
        const Strings all = capability_names(none.dropped);
        Strings likely;
        while (!enough(likely)) {
            const Strings guess = with(guess_from(variation.refused()), likely);
            const Strings more =
                filtered(all, [&](const std::string& each) { return has(guess, each); });
            if (more == std::exchange(likely, more)) {
                return allowing(none, least_enough(all, enough));
            }
        }
        return allowing(none, least_of_likely(likely, enough));
    };
    // A relaunch seldom needs more than a first launch, so the search begins without them.
    CapDropRule least = least_that(&Variation::passes_once);
    const bool restarts = keeps_functions || !is_hurried;
    Attempt attempt = variation.attempt(least, restarts);
    if (restarts && !variation.passes(least)) {
        least = least_that(&Variation::passes);
        attempt = variation.attempt(least);
    }
    // No capability gives back what the rest of the stack has taken.
    if (keeps_functions && !variation.keeps_functions(least) &&
        variation.keeps_functions(CapDropRule{})) {
        least = least_that(&Variation::keeps_functions);
        attempt = variation.attempt(least);
    }
    // A policy must be true of the engine process, and a new user namespace fills its sets again.
    for (const Attempt* launch : attempt.launches()) {
        for (const Thread& thread : launch->settled_threads()) {
            least.regained |=
                thread.user_ns.depth > 0 ? thread.capabilities.reachable() & least.dropped : 0;
        }
    }
    if (least.regained == least.dropped) {
        return {std::nullopt, "the engine process has every capability, in a namespace of its own"};
    }
    return {least, least.dropped == none.dropped
                       ? "it needs none"
                       : "without any one of those that are kept, it breaks or loses a protection"};
}

Expected<std::uint64_t> measure_task_peak(EngineUnderTest& target, const Stack& stack) {
    constexpr std::uint64_t roomy = 2048;
    const Attempt attempt = Variation(target, stack, stack.size() - 1).attempt(PidsMaxRule{roomy});
    if (!attempt.passed() || !attempt.saw_engine()) {
        return because(fmt::format("it fails even with {} tasks: {}", roomy, attempt.detail));
    }
    std::uint64_t peak = 0;
    for (const Attempt* launch : attempt.launches()) {
        const auto limit =
            launch->saw_engine() ? launch->settled_threads().front().pids : std::nullopt;
        if (!limit || limit->max != roomy) {
            return because("a limit does not reach the engine process");
        }
        peak = std::max(peak, limit->peak);
    }
    return peak;
}

std::string widened(const std::string& path) {
    std::string result;
    for (const std::string& part : split(path, "/")) {
        result += "/" + widened_part(part);
    }
    return path.ends_with('/') ? result + "/" : result;
}

Learned learn_profile(EngineUnderTest& target, const Stack& stack) {
    Variation variation(target, stack, stack.size() - 1);
    ObservedAccesses accesses;
    std::optional<AppArmorRule> lenient;
    bool repeated = false;
    const auto round = [&] {
        const AppArmorRule rule =
            lenient.value_or(accesses.profile("stackrig-learning-" + random_hex(8), true));
        if (const auto loaded = target.rig().lsm().provide(rule); !loaded) {
            throw Unloadable(loaded.error());
        }
        bool news = false;
        for (const std::string& record : variation.audited(rule)) {
            const auto access = apparmor_access(record, rule.profile);
            news = (access && accesses.add(*access, repeated)) || news;
        }
        repeated = true;
        lenient = news ? std::nullopt : std::optional(rule);
        return news;
    };
    LearningRounds rounds;
    try {
        rounds = variation.learn(round);
    } catch (const Unloadable& failure) {
        return {std::nullopt, fmt::format("no profile could be learned: {}", failure.what())};
    }
    if (accesses.size() == 0) {
        return {std::nullopt, "the kernel logged nothing under a profile"};
    }
    // A name of its own keeps it apart from an earlier result that the host has loaded.
    return {accesses.profile("stackrig-learned-" + random_hex(6), false),
            fmt::format("{} rules from {}", accesses.size(), rounds.text())};
}

} // namespace stackrig
