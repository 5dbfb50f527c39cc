#include "tests/support/support.hpp"

#include <csignal>

namespace stackrig::test {

TEST_SUITE("daemons") {

    TEST_CASE("[short] a drop-in for a daemon's scopes reaches its container") {
        shell(docker_works);
        const std::string before = host_state();
        const Measured run =
            measured("run", {"--engine=docker-privileged", "--policy=study", "--cause-time=0",
                             "--layer=pids-max", "--route=pids-max=docker-.scope"});
        CHECK_MESSAGE(run.story("docker-privileged", "pids-max", "docker-.scope") == "1024 works",
                      run.view);
        CHECK(host_state() == before);
    }
}

TEST_SUITE("faults") {

    TEST_CASE("[short] killed with daemon.json edited, the rig can put the host back") {
        const std::string before = host_state();
        const auto original = read_file("/etc/docker/daemon.json");
        const Scratch scratch;
        const std::string engine = scratch.engine(R"(exec "$@")", R"(
            [[route]]
            kind = "daemon-json"
            file = "/etc/docker/daemon.json"
            unit = "docker.service")");
        Child rig(becoming(rig_command({"run", "--engine", engine, "--layer=no-new-privs"}), {}));
        await([&] { return read_file("/etc/docker/daemon.json") != original; });
        rig.process().signal(SIGKILL);
        REQUIRE(rig.wait(after(Seconds{60})).value().signal == SIGKILL);
        CHECK(host_state() != before);
        const Finished restore = run_rig({"restore"});
        CHECK_MESSAGE(restore.ok(), restore.err);
        CHECK(host_state() == before);
        shell(docker_works);
    }
}

TEST_SUITE("selinux") {

    TEST_CASE("[short] a shipped domain lands and bites, and one that confines nothing does not") {
        const Scratch scratch;
        const std::string before = host_state();
        const std::string policy = scratch.write("p.toml", R"(
            [[selinux]]
            context = "system_u:system_r:stackrig_base_t:s0"
            [[selinux]]
            context = "system_u:system_r:stackrig_engine_t:s0")");
        const Measured run = measured("run", {"--policy", policy, "--", "true"});
        REQUIRE_MESSAGE(run.outcomes() == "not-landed works", run.view);
        CHECK(run.only().trials.back().control.value().result == Control::Result::bites);
        CHECK(host_state() == before);
    }
}
} // namespace stackrig::test
