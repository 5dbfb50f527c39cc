#include "tests/support/support.hpp"

#include <sys/xattr.h>

namespace stackrig::test {
namespace {

/// Runs an engine with more keys in [commands].
Finished run_with_commands(const std::string& keys, const std::string& script) {
    const Scratch scratch;
    const std::string engine = scratch.write(
        "e.toml", fmt::format("[commands]\nrun = ['sh', '-c', '{}', '-', '{{workload}}']\n{}\n"
                              "[process]\nname = 'sh'",
                              script, keys));
    return run_rig(
        {"run", "--engine", engine, "--layer=no-new-privs", "--timeout=4", "--cause-time=0"});
}

const std::string breaks_under_the_layer =
    R"(grep -q NoNewPrivs:.0 /proc/self/status && exec "$@")";

} // namespace

TEST_SUITE("host") {

    TEST_CASE(
        "a tidy or a cleanup that fails is named, the exit is 4, and the next run can start") {
        const Finished tidy =
            run_with_commands("tidy = ['sh', '-c', 'echo busy >&2; exit 1']", R"(exec "$@")");
        CHECK(tidy.exit->code == 4);
        CHECK_CONTAINS(tidy.err, "tidy failed (exit 1: busy)");
        const Finished cleanup = run_with_commands("cleanup = ['false']", breaks_under_the_layer);
        CHECK(cleanup.exit->code == 4);
        CHECK_CONTAINS(cleanup.err, "cleanup failed");
        CHECK(run_with_commands("cleanup = ['true']", breaks_under_the_layer).exit->code == 0);
    }

    TEST_CASE("the rig's own shell, pipes and files are not held against an engine") {
        const Scratch scratch;
        const auto outcome = [&](const std::string& policy, const std::string& route,
                                 const std::string& workload) {
            return measured("check",
                            {"--engine=bwrap", "--cause-time=0", "--route=" + route,
                             "--workload=" + workload, "--policy", scratch.write("p.toml", policy)})
                .outcomes();
        };
        const std::string no_fork = "seccomp.deny = ['clone', 'clone3', 'fork', 'vfork']";
        CHECK(outcome(no_fork, "flags", "echo one") == "inconclusive");
        CHECK(outcome(no_fork, "flags", "echo one | cat") == "breaks");
        const std::string shifted = "user-ns.map = 'shifted'";
        CHECK(outcome(shifted, "launch", "echo one >/proc/self/fd/1") == "works");

        fs::create_directory(scratch / "private");
        fs::permissions(scratch / "private", fs::perms::owner_all);
        Command command = rig_command({"check", "--engine=runc", "--route=oci", "--policy",
                                       scratch.write("p.toml", shifted)});
        command.words.insert(command.words.begin(),
                             {"env", "STACKRIG_STATE_DIR=" + scratch / "private/state"});
        const Finished hidden = run(command);
        CHECK(hidden.exit->code == 3);
        CHECK_CONTAINS(hidden.out, "STACKRIG_STATE_DIR");
    }

    TEST_CASE("a tidy that fails after a failed prepare is only a warning") {
        const Finished run =
            run_with_commands("prepare = ['false']\ntidy = ['false']", R"(exec "$@")");
        CHECK(run.exit->code == 3);
        CHECK_CONTAINS(run.err, "warning: the engine's tidy failed");
    }

    TEST_CASE("--timeout bounds a cleanup that hangs") {
        const auto started = Clock::now();
        const Finished run =
            run_with_commands("cleanup = ['sleep', '600']", breaks_under_the_layer);
        CHECK_CONTAINS(run.err, "cleanup failed (timed out)");
        CHECK(since(started) < Seconds{100});
    }
}

// This suite runs under the direct runner here, and under systemd in the lab.
TEST_SUITE("trials") {

    TEST_CASE("a program whose file capability is dropped breaks at exec, and needs it") {
        const Scratch scratch;
        const std::string program = scratch / "server";
        fs::copy_file("/bin/true", program);
        // struct vfs_cap_data, revision 2: CAP_NET_BIND_SERVICE is permitted and effective.
        const std::array<std::uint32_t, 5> capability{0x02000001, 1U << 10U};
        REQUIRE(setxattr(program.c_str(), "security.capability", capability.data(),
                         sizeof capability, 0) == 0);
        const Measured run = measured(
            "check",
            {"--policy", scratch.write("p.toml", "cap-drop.drop = ['net_bind_service', 'kill']"),
             "--cause-time=200", "--", program});
        REQUIRE_MESSAGE(run.outcomes() == "breaks", run.view);
        CHECK_CONTAINS(run.only().trials.at(0).detail, "cannot execute the program");
        CHECK(run.only().trials.at(0).cause.value().needs == Strings{"CAP_NET_BIND_SERVICE"});
    }
}
} // namespace stackrig::test
