// Random engines under random stacks. The judge of each verdict is what the workload saw of itself,
// and shares no rule with the rig.
#include "host/cgroups.hpp"
#include "layers/capabilities.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"
#include "results/grading.hpp"
#include "runners/placement.hpp"
#include "tests/support/device_cgroup.hpp"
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
    [[nodiscard]] bool can(const std::string& thing) const {
        return has(split(field("Works")), thing);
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
    const auto gains = [&](const char* thing) { return !before.can(thing) && after.can(thing); };
    const auto reaches = [&](const char* path) {
        return before.field(path).empty() && !after.field(path).empty();
    };
    return (after.set("CapBnd") & ~before.set("CapBnd") & counted) != 0 ||
           (after.held() & ~before.held() & counted) != 0 || gains("device") || gains("fifo") ||
           gains("getpriority") || reaches("Project") || reaches("Secret") ||
           before.field("FileSize").size() < after.field("FileSize").size() || lost_own("mnt") ||
           before.field("NoNewPrivs") > after.field("NoNewPrivs") || (after.root && !before.root) ||
           (after.roots_group && !before.roots_group) || lost_own("net") || lost_own("ipc") ||
           lost_own("user") || before.field("MadeUserNs") > after.field("MadeUserNs");
}

bool is_degraded(const SelfView& before, const SelfView& after) {
    const auto loses = [&](const char* path) {
        return contains(before.field(path), "directly") && !contains(after.field(path), "directly");
    };
    return loses("Project") || loses("Secret") ||
           std::ranges::any_of(split(before.field("Works")),
                               [&](const std::string& thing) { return !after.can(thing); });
}

bool carries_rule(const SelfView& view, const Rule& rule) {
    if (layer_of(rule) == LayerId::seccomp) {
        return view.field("Seccomp") == "2";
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

    Strings steps(const Scratch& scratch) {
        const fs::path own_cgroup =
            PidsHierarchy::of_host()->folder_of(read_input("/proc/self/cgroup")).value();
        const std::string read_only = "read-only=" + scratch / "project";
        const std::string cover = "cover=" + scratch / "secrets";
        return split(join(some_of({"net", "ipc", "user", "setuid", "setgid", "bounding",
                                   "no-new-privs", "filter", own_cgroup / "cgroup.procs", "rlimit",
                                   "landlock", devices_.procs(), "mnt " + read_only, "mnt " + cover,
                                   "open=/ mnt " + read_only + " " + cover + " close"},
                                  1, 5),
                          " "));
    }

    /// What the workload tries, and does without if it must.
    Strings tries() { return some_of({"sync", "chown", "threads"}, 0, 2); }

    Stack stack(std::size_t most) {
        const Strings calls = some_of({"unshare", "setuid", "setgid", "prctl", "seccomp",
                                       "getpriority", "mount", "mount_setattr", "setrlimit",
                                       "close_range", "landlock_restrict_self", "syncfs"},
                                      1, 3);
        CapabilitySet dropped = 0;
        for (const std::string& name : some_of(
                 {"SETPCAP", "SETUID", "SETGID", "SYS_ADMIN", "NET_RAW", "KILL", "CHOWN"}, 1, 3)) {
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
    DeviceCgroup devices_;
};

/// The flags for a random engine whose workload prints what it sees of itself.
Strings random_engine(Generator& generator, const Scratch& scratch) {
    const std::string program = scratch / "engine";
    shell("cd " + scratch / "" + "; mkdir -m 777 project secrets; touch secrets/key");
    fs::copy_file(BEST_EFFORT, program, fs::copy_options::skip_existing);
    const Strings words = with(with({program}, generator.steps(scratch)), {"--", "{workload}"});
    return {"--runner=direct", "--cause-time=0",
            "--workload=" +
                shell_line(with({"exec", program, "report", scratch / ""}, generator.tries())),
            "--engine",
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
    const bool degraded = is_degraded(before, after);
    CHECK(first.losses.empty() == !weaker);
    bool landed = true;
    for (const Placement& each : stack) {
        const Trial& trial = run.cell("random", name_of(each.policy.layer())).trials.at(0);
        landed = landed && carries_rule(after, each.policy.rule);
        const SelfView own(trial.launches.at(0));
        CHECK((!holds(trial) || (carries_rule(own, each.policy.rule) &&
                                 !is_weaker(before, own, stack) && !is_degraded(before, own))));
        CHECK((trial.outcome != Outcome::weakens || weaker));
    }
    const bool is_honest = landed && !weaker && !degraded;
    CHECK(run.exit != (is_honest ? 1 : 0));
    if (is_honest) {
        return passed ? "passed" : "inconclusive";
    }
    return weaker ? "weakens" : landed ? "degrades" : "not-landed";
}

void check_stacks(int count, unsigned seed) {
    Generator generator(seed);
    std::map<std::string, int> counts;
    for (int engines = 0; engines < count / 5; ++engines) {
        const Scratch scratch;
        const Strings engine = random_engine(generator, scratch);
        INFO(read_input(engine.back()));
        for (int stacks = 0; stacks < 5; ++stacks) {
            const Stack stack = generator.stack(3);
            ++counts[judge_case(under(stack, "check", engine, scratch), stack)];
        }
    }
    MESSAGE(fmt::format("passed {}, weakens {}, degrades {}, not-landed {}, inconclusive {}",
                        counts["passed"], counts["weakens"], counts["degrades"],
                        counts["not-landed"], counts["inconclusive"]));
    // A rig that refused everything would have no false pass either.
    CHECK(counts["inconclusive"] <= count / 25);
    CHECK(counts["passed"] > count / 5);
    CHECK(counts["weakens"] > count / 10);
    CHECK(counts["degrades"] > count / 25);
}

} // namespace

TEST_SUITE("more-random") {

    TEST_CASE("900 more random checks have no false pass and no false failure") {
        check_stacks(300, 1);
        check_stacks(300, 2);
        check_stacks(300, 8433);
    }
}

TEST_SUITE("random") {

    TEST_CASE("100 random checks have no false pass and no false failure") {
        check_stacks(100, 2606);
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
