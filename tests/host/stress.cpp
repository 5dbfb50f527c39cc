#include "matrices/results/json.hpp"
#include "tests/support/support.hpp"

#include <list>
#include <unistd.h>

namespace stackrig::test {

TEST_SUITE("leaks") {

    TEST_CASE("1000 trials leave no descriptor, process, cgroup or mount") {
        const Scratch scratch;
        // With so few descriptors, a leak of one in twenty trials ends the run.
        Strings words{"prlimit", "--nofile=48"};
        append(words, rig_command({"run", "--runner=direct", "--cause-time=0", "--json",
                                   scratch / "r.json"})
                          .words);
        for (int i = 0; i < 10; ++i) {
            words.push_back("--engine=" + scratch.write(fmt::format("e{}.toml", i), R"(
                commands.run = ["unshare", "--mount", "sh", "-c", 'sleep 99 & mount -t tmpfs x . && exec "$@"', "sh", "{workload}"]
                process.comm = "sh")"));
        }
        for (int i = 0; i < 20; ++i) {
            words.push_back("--policy=" +
                            scratch.write(fmt::format("p{}.toml", i),
                                          fmt::format(R"(
                seccomp = {{name = "{0}", deny = ["{1}"]}}
                user-ns.name = "{0}"
                cap-drop = {{name = "{0}", drop = ["sys_boot"]}}
                no-new-privs.name = "{0}"
                pids-max.max = 1{0})",
                                                      i, i % 10 == 0 ? "mount" : "reboot")));
        }
        const std::string before = host_state();
        const Finished finished = run({words}, Seconds{1400});
        REQUIRE_MESSAGE(finished.ok(), finished.err);
        CHECK(host_state() == before);
        const Measured all{.results = parse_results(read_input(scratch / "r.json"), "r.json"),
                           .view = {}};
        CHECK(split(all.outcomes()).size() == 1000);
    }
}

TEST_SUITE("busy") {

    TEST_CASE("with every core kept busy, 20 repeats never give another verdict") {
        const Measured calm = measured("run", {"--cause-time=0"});
        REQUIRE(calm.exit == 0);
        std::list<Child> hogs;
        for (long core = sysconf(_SC_NPROCESSORS_ONLN); core > 0; --core) {
            hogs.emplace_back(becoming({{"sh", "-c", "while :; do :; done"}}, {}));
        }
        int inconclusive = 0;
        for (int repeat = 0; repeat < 20; ++repeat) {
            const Measured busy = measured("run", {"--cause-time=0"});
            for (const Cell& cell : calm.results.cells) {
                const Cell& again = busy.cell(cell.engine, cell.layer);
                const Measured one{.results = {.hosts = {}, .cells = {cell}}, .view = {}};
                const Measured other{.results = {.hosts = {}, .cells = {again}}, .view = {}};
                if (contains(other.outcomes(), "inconclusive")) {
                    ++inconclusive;
                } else {
                    CHECK_MESSAGE(again.label + " " + other.outcomes() ==
                                      cell.label + " " + one.outcomes(),
                                  busy.view);
                }
            }
        }
        MESSAGE("inconclusive cells: ", inconclusive);
    }
}
} // namespace stackrig::test
