#include "tests/support/support.hpp"

#include <random>

namespace stackrig::test {
namespace {

/// By default a sample, so that CI stays short.
bool all_faults() {
    return !environment_variable("ALL_FAULTS").empty();
}

/// A quick sandbox with the routes of a real daemon. One run of it loads a profile, starts
/// transient units, edits daemon.json, adds a drop-in and restarts Docker.
Strings quick_run(const Scratch& scratch) {
    return {"run",
            "--cause-time=0",
            "--engine",
            scratch.engine(R"(exec "$@")", R"(
                [[route]]
                kind = "launch"
                [[route]]
                kind = "daemon-json"
                file = "/etc/docker/daemon.json"
                unit = "docker.service"
                [[route]]
                kind = "unit"
                unit = "docker-.scope")"),
            "--policy",
            scratch.write("p.toml", "[apparmor]\nprofile = 'stackrig-engine'\n[no-new-privs]\n"
                                    "[pids-max]\nmax = 20"),
            "--route=apparmor=launch",
            "--route=no-new-privs=daemon.json",
            "--route=pids-max=docker-.scope"};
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
        for (int step = 1;; step += stride, ++kills) {
            CAPTURE(step);
            Strings words{"env", "LD_PRELOAD=" CRASH_LIBRARY,
                          fmt::format("CRASH_AT_STEP={}", step)};
            append(words, rig_command(quick_run(scratch)).words);
            const Finished finished = run({words}, Seconds{600});
            if (finished.exit->signal != SIGKILL) {
                CHECK_MESSAGE(contains(finished.out, "stackrig-engine works"), finished.err);
                break;
            }
            check_restored(before);
        }
        MESSAGE("killed at ", kills, " steps");
        CHECK(kills * stride > 20);
    }

    TEST_CASE("killed at a random moment, the rig can put the host back") {
        const Scratch scratch;
        shell(docker_works);
        const std::string before = host_state();
        const std::array runs{quick_run(scratch), docker_run};
        std::array<Milliseconds, 2> lengths{};
        for (std::size_t i = 0; i < runs.size(); ++i) {
            const auto started = Clock::now();
            REQUIRE(run_rig(runs.at(i)).exit->code != 2);
            lengths.at(i) = since(started);
        }
        std::mt19937 seeded(2606);
        const int wanted = all_faults() ? 100 : 4;
        for (int kills = 0; kills < wanted;) {
            const std::size_t which = kills % (all_faults() ? 10 : 2) == 1 ? 1 : 0;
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
