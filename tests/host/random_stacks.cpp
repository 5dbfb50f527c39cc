// Random engines under random stacks. The judge of each verdict is what the workload saw of itself,
// and shares no rule with the rig.
#include "engines/engine_file.hpp"
#include "layers/capabilities.hpp"
#include "matrices/check.hpp"
#include "policies/document.hpp"
#include "results/grading.hpp"
#include "tests/support/support.hpp"

#include <algorithm>
#include <random>
#include <sys/stat.h>

namespace stackrig::test {
namespace {

/// What a workload printed.
struct SelfView {
    explicit SelfView(const LaunchRecord& launch) : text(launch.output) {
        struct stat info{};
        REQUIRE_MESSAGE(stat(field("File").c_str(), &info) == 0, text);
        root = info.st_uid == 0;
        roots_group = info.st_gid == 0;
        limited = contains(read_input(field("File")), ".limit");
    }

    [[nodiscard]] std::string field(const char* key) const { return status_field(text, key); }
    [[nodiscard]] CapabilitySet set(const char* key) const {
        return std::stoull(field(key), nullptr, 16);
    }
    [[nodiscard]] CapabilitySet held() const {
        return set("CapInh") | set("CapPrm") | set("CapEff") | set("CapAmb");
    }
    [[nodiscard]] bool refuses(const std::string& call) const {
        return has(split(field("Refused")), call);
    }
    [[nodiscard]] bool has_own(const char* space) const {
        return field(space) != fs::read_symlink(fs::path("/proc/self/ns") / space);
    }

    std::string text;
    bool root = false;
    bool roots_group = false;
    bool limited = false;
};

bool is_weaker(const SelfView& before, const SelfView& after, const Stack& stack) {
    const CapabilitySet counted =
        has_layer(stack, LayerId::user_ns) ? own_bounding_set() : all_capabilities();
    const auto lost_own = [&](const char* space) {
        return before.has_own(space) && !after.has_own(space);
    };
    return (after.set("CapBnd") & ~before.set("CapBnd") & counted) != 0 ||
           (after.held() & ~before.held() & counted) != 0 ||
           (before.refuses("getpriority") && !after.refuses("getpriority")) ||
           before.field("NoNewPrivs") > after.field("NoNewPrivs") || (after.root && !before.root) ||
           (after.roots_group && !before.roots_group) || lost_own("net") || lost_own("ipc") ||
           lost_own("user") || before.field("MadeUserNs") > after.field("MadeUserNs");
}

bool carries_rule(const SelfView& view, const Rule& rule) {
    if (const auto* seccomp = std::get_if<SeccompRule>(&rule)) {
        return std::ranges::all_of(seccomp->calls,
                                   [&](const std::string& call) { return view.refuses(call); });
    }
    if (const auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        return ((view.set("CapBnd") | view.held()) & cap_drop->dropped) == 0;
    }
    if (const auto* user_ns = std::get_if<UserNsRule>(&rule)) {
        return view.has_own("user") && (user_ns->map != UserNsRule::Map::shifted || !view.root);
    }
    return layer_of(rule) == LayerId::pids_max ? view.limited : view.field("NoNewPrivs") == "1";
}

class Generator {
public:
    Strings steps() {
        const fs::path own_cgroup =
            PidsHierarchy::of_host()->folder_of(read_input("/proc/self/cgroup")).value();
        return some_of({"net", "ipc", "user", "setuid", "setgid", "bounding", "no-new-privs",
                        "filter", own_cgroup / "cgroup.procs"},
                       1, 5);
    }

    Stack stack() {
        const Strings calls =
            some_of({"unshare", "setuid", "setgid", "prctl", "seccomp", "getpriority"}, 1, 2);
        CapabilitySet dropped = 0;
        for (const std::string& name :
             some_of({"SETPCAP", "SETUID", "SETGID", "SYS_ADMIN", "NET_RAW", "KILL"}, 1, 3)) {
            dropped |= capability_named(name).value();
        }
        std::vector<Rule> rules{
            SeccompRule{.calls = {calls.begin(), calls.end()}, .error_number = ENOTTY},
            UserNsRule{static_cast<UserNsRule::Map>(random_() % 3)}, CapDropRule{dropped},
            NoNewPrivsRule{}, PidsMaxRule{32}};
        std::ranges::shuffle(rules, random_);
        rules.resize(1 + (random_() % 3));
        Stack placed;
        for (const Rule& rule : rules) {
            placed.push_back({{"random", rule}, launch_route(), Runner::direct});
        }
        return placed;
    }

private:
    Strings some_of(Strings all, std::size_t fewest, std::size_t most) {
        std::ranges::shuffle(all, random_);
        all.resize(fewest + (random_() % (most - fewest + 1)));
        return all;
    }

    // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable.
    std::mt19937 random_{2606};
};

/// Returns what became of the case.
std::string judge_case(EngineUnderTest& target, const Stack& stack) {
    const Results results{{}, check_stack(target, {target.engine(), Runner::direct, {}}, stack)};
    const Trial& first = results.cells.at(0).trials.at(0);
    INFO(shell_line(target.engine().run), " under ", join(layers_in(stack), ", "), ": ",
         first.detail);
    const bool passed = judge_check(results) == CheckVerdict::passed;
    REQUIRE(first.launches.at(0).passed);
    const SelfView before(target.baseline(Runner::direct).runs.at(0).record("baseline"));
    const SelfView after(first.launches.at(0));
    INFO(before.text, after.text);
    const bool weaker = is_weaker(before, after, stack);
    CHECK(first.losses.empty() == !weaker);
    bool landed = true;
    for (std::size_t i = 0; i < stack.size(); ++i) {
        const Trial& trial = results.cells.at(i).trials.at(0);
        const bool carried = carries_rule(after, stack[i].policy.rule);
        landed = landed && carried;
        CHECK((!holds(trial) || (carried && !weaker)));
        CHECK((trial.outcome != Outcome::weakens || weaker));
    }
    CHECK((!passed || (landed && !weaker)));
    if (weaker || passed) {
        return passed ? "passed" : "weakens";
    }
    return landed ? "other" : "not-landed";
}

} // namespace

TEST_SUITE("random") {

    TEST_CASE("in 500 random cases there is no false pass and no false weakens") {
        const Scratch scratch;
        const std::string program = scratch / "engine";
        fs::copy_file(BEST_EFFORT, program);
        TrialOptions options;
        options.workload = {shell_line({"exec", program, "report", scratch / ""}), ""};
        Generator generator;
        std::map<std::string, int> counts;
        with_rig(options, [&](Rig& rig) {
            for (int engines = 0; engines < 100; ++engines) {
                Strings words{program};
                append(words, generator.steps());
                append(words, {"--", "{workload}"});
                const std::string file =
                    "[commands]\nrun = " + toml_list(words) + "\n[process]\ncomm = 'sh'\n";
                EngineUnderTest target(rig, parse_engine_file({"random.toml", file}),
                                       Runner::direct);
                for (int stacks = 0; stacks < 5; ++stacks) {
                    ++counts[judge_case(target, generator.stack())];
                }
            }
        });
        MESSAGE(fmt::format("passed {}, weakens {}, not-landed {}, other {}", counts["passed"],
                            counts["weakens"], counts["not-landed"], counts["other"]));
        // A rig that refused everything would have no false pass either.
        CHECK(counts["passed"] > 200);
        CHECK(counts["weakens"] > 50);
        CHECK(counts["not-landed"] > 10);
    }
}
} // namespace stackrig::test
