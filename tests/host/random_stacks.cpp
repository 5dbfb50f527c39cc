// Random engines under random stacks. The judge of each verdict is what the workload saw of itself,
// and shares no rule with the rig.
#include "host/cgroups.hpp"
#include "layers/capabilities.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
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
    explicit Generator(unsigned seed) : random_(seed) {}

    Strings steps() {
        const fs::path own_cgroup =
            PidsHierarchy::of_host()->folder_of(read_input("/proc/self/cgroup")).value();
        return some_of({"net", "ipc", "user", "setuid", "setgid", "bounding", "no-new-privs",
                        "filter", own_cgroup / "cgroup.procs"},
                       1, 5);
    }

    Stack stack(std::size_t most) {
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
        rules.resize(1 + (random_() % most));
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

    std::mt19937 random_;
};

/// The flags for a random engine whose workload prints what it sees of itself.
Strings random_engine(Generator& generator, const Scratch& scratch) {
    const std::string program = scratch / "engine";
    fs::copy_file(BEST_EFFORT, program, fs::copy_options::skip_existing);
    const Strings words = with(with({program}, generator.steps()), {"--", "{workload}"});
    return {"--runner=direct", "--cause-time=0",
            "--workload=" + shell_line({"exec", program, "report", scratch / ""}), "--engine",
            scratch.write("random.toml",
                          "[commands]\nrun = " + toml_list(words) + "\n[process]\ncomm = 'sh'\n")};
}

Measured under(const Stack& stack, const std::string& command, const Strings& engine,
               const Scratch& scratch) {
    std::string policy;
    for (const Placement& each : stack) {
        policy += policy_table(each.policy.rule);
    }
    return measured(command, with(engine, {"--policy", scratch.write("p.toml", policy)}));
}

/// Returns what became of the case.
std::string judge_case(const Measured& run, const Stack& stack) {
    INFO(run.view);
    const bool passed = run.exit == 0;
    // A layer that is not to blame has the launches of the stack without those that are.
    const Trial& first =
        std::ranges::find_if(run.results.cells, [](const Cell& cell) {
            return !has_finding(cell.trials.at(0).findings, Finding::Kind::tried_without);
        })->trials[0];
    REQUIRE(first.launches.at(0).passed);
    const SelfView before(run.results.hosts.at(0).engines.at(0).baselines.at(0));
    const SelfView after(first.launches.at(0));
    INFO(before.text, after.text);
    const bool weaker = is_weaker(before, after, stack);
    CHECK(first.losses.empty() == !weaker);
    bool landed = true;
    for (const Placement& each : stack) {
        const Trial& trial = run.cell("random", name_of(each.policy.layer())).trials.at(0);
        landed = landed && carries_rule(after, each.policy.rule);
        const SelfView own(trial.launches.at(0));
        CHECK((!holds(trial) ||
               (carries_rule(own, each.policy.rule) && !is_weaker(before, own, stack))));
        CHECK((trial.outcome != Outcome::weakens || weaker));
    }
    CHECK((!passed || (landed && !weaker)));
    if (weaker || passed) {
        return passed ? "passed" : "weakens";
    }
    return landed ? "other" : "not-landed";
}

void check_250_stacks(unsigned seed) {
    Generator generator(seed);
    std::map<std::string, int> counts;
    for (int engines = 0; engines < 50; ++engines) {
        const Scratch scratch;
        const Strings engine = random_engine(generator, scratch);
        INFO(read_input(engine.back()));
        for (int stacks = 0; stacks < 5; ++stacks) {
            const Stack stack = generator.stack(3);
            ++counts[judge_case(under(stack, "check", engine, scratch), stack)];
        }
    }
    MESSAGE(fmt::format("passed {}, weakens {}, not-landed {}, other {}", counts["passed"],
                        counts["weakens"], counts["not-landed"], counts["other"]));
    // A rig that refused everything would have no false pass either.
    CHECK(counts["passed"] > 100);
    CHECK(counts["weakens"] > 25);
    CHECK(counts["not-landed"] > 5);
}

} // namespace

TEST_SUITE("random") {

    TEST_CASE("250 random checks have no false pass and no false weakens") {
        check_250_stacks(2606);
    }

    TEST_CASE("nor have 250 others") {
        check_250_stacks(8433);
    }

    TEST_CASE("run, probe and check give one outcome for a random engine and policy") {
        Generator generator(35);
        std::set<Outcome> seen;
        for (int round = 0; round < 40; ++round) {
            const Scratch scratch;
            const Strings engine = random_engine(generator, scratch);
            const Stack stack = generator.stack(1);
            const Measured check = under(stack, "check", engine, scratch);
            const Measured probe = under(stack, "probe", engine, scratch);
            const Outcome outcome = check.only().trials.at(0).outcome;
            INFO(read_input(engine.back()), check.view);
            CHECK(probe.only().trials.at(0).outcome == outcome);
            CHECK(probe.exit == check.exit);
            CHECK(under(stack, "run", engine, scratch).only().trials.at(0).outcome == outcome);
            seen.insert(outcome);
        }
        CHECK(seen.size() >= 3);
    }
}

} // namespace stackrig::test
