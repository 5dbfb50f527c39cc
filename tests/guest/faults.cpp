#include "tests/support/support.hpp"

#include <random>

namespace stackrig::test {
namespace {

/// By default a sample, so that CI stays short.
bool all_faults() {
    return !environment_variable("ALL_FAULTS").empty();
}

/// A quick sandbox with the routes of a real daemon. The first run loads a profile and starts
/// transient units, the second edits daemon.json and restarts Docker, and the third adds a drop-in.
std::vector<Strings> quick_runs(const Scratch& scratch) {
    const std::string engine = scratch.engine(R"(exec "$@")", R"(
        [[route]]
        kind = "launch"
        [[route]]
        kind = "daemon-json"
        file = "/etc/docker/daemon.json"
        unit = "docker.service"
        [[route]]
        kind = "unit"
        unit = "docker-.scope")");
    return {{"run", "--engine", engine, "--layer=apparmor", "--route=launch"},
            {"run", "--engine", engine, "--layer=no-new-privs", "--route=daemon.json"},
            {"run", "--engine", engine, "--layer=pids-max", "--route=docker-.scope"}};
}

/// Real containers, under the edit that changes the most.
const Strings docker_run{"run", "--engine=docker", "--layer=user-ns", "--route=daemon.json"};

void check_restored(const std::string& before) {
    const Finished restore = run_rig({"restore"});
    CHECK_MESSAGE(restore.ok(), restore.err);
    const std::string after = host_state();
    REQUIRE(after == before);
    CHECK(shell(std::string(docker_works) + " && docker ps -aq && docker images -q '*/stackrig*'")
              .empty());
}

} // namespace

TEST_SUITE("faults") {

    TEST_CASE("killed at a journalled step, the rig can put the host back") {
        const Scratch scratch;
        shell(docker_works);
        const std::string before = host_state();
        const int stride = all_faults() ? 1 : 5;
        int kills = 0;
        for (const Strings& arguments : quick_runs(scratch)) {
            for (int step = stride;; step += stride, ++kills) {
                INFO(arguments.back(), " at step ", step);
                Strings words{"env", "LD_PRELOAD=" CRASH_LIBRARY,
                              fmt::format("CRASH_AT_STEP={}", step)};
                append(words, rig_command(arguments).words);
                const Finished finished = run({words}, Seconds{600});
                if (finished.exit->signal != SIGKILL) {
                    CHECK_MESSAGE(contains(finished.out, "Measured on"), finished.err);
                    CHECK(step > 5);
                    break;
                }
                check_restored(before);
            }
        }
        MESSAGE("killed at ", kills, " steps");
    }

    TEST_CASE("killed at a random moment, the rig can put the host back") {
        const Scratch scratch;
        shell(docker_works);
        const std::string before = host_state();
        std::vector<Strings> runs = quick_runs(scratch);
        runs.push_back(docker_run);
        std::vector<Milliseconds> lengths;
        for (const Strings& arguments : runs) {
            const auto started = Clock::now();
            CHECK_CONTAINS(run_rig(arguments).out, "Measured on");
            lengths.push_back(since(started));
        }
        // The slower a run, the fewer its turns.
        const std::vector<std::size_t> turns{0, 1, 2, 3, 0, 2, 1, 0, 2, 0,
                                             2, 1, 0, 2, 0, 2, 1, 0, 2, 0};
        // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable.
        std::mt19937 seeded(2606);
        const int wanted = all_faults() ? 100 : 4;
        for (int kills = 0; kills < wanted;) {
            const std::size_t which = turns.at(kills % turns.size());
            const Milliseconds moment = lengths.at(which) * (seeded() % 1000) / 1000;
            INFO("run ", which, " at ", moment.count(), " ms");
            Child rig(becoming(rig_command(runs.at(which)), {}));
            if (!rig.wait(after(moment))) {
                rig.process().signal(SIGKILL);
                rig.wait(after(Seconds{60}));
                ++kills;
                check_restored(before);
            }
        }
        MESSAGE("killed at ", wanted, " moments");
    }
}
} // namespace stackrig::test
