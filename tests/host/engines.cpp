#include "engines/rootfs.hpp"
#include "host/lsm.hpp"
#include "layers/filter.hpp"
#include "tests/support/support.hpp"

#include <sys/prctl.h>
#include <thread>
#include <unistd.h>

namespace stackrig::test {
TEST_SUITE("host") {

    TEST_CASE("a guest's initramfs has whole pages, so that it spares the firmware's tables") {
        const Scratch scratch;
        make_initramfs(scratch.write("base", ""), "true", scratch / "initramfs");
        CHECK(fs::file_size(scratch / "initramfs") % 4096 == 0);
        CHECK_CONTAINS(shell("busybox cpio -t <" + scratch / "initramfs"), "init");
    }

    TEST_CASE(
        "the start of a pod that comes up at once leaves no process to be taken for its own") {
        const Scratch scratch;
        // The pod is up as soon as the script's own sleep has begun, which here outlasts the test.
        shell("mkfifo " + scratch / "asleep");
        scratch.write("sleep", "#!/bin/sh\necho >asleep; exec /bin/sleep 120\n", 0755);
        scratch.write("kubectl",
                      "#!/bin/sh\n[ $1 = create ] && exit\nread _ <asleep; echo Running; exec "
                      "/bin/sleep 120\n",
                      0755);
        const std::string engine =
            read_file(SOURCE_FOLDER "/engines/shipped/kubernetes.toml").value();
        const std::string opening = "\"start.sh\" = '''";
        const auto start = engine.find(opening) + opening.size();
        scratch.write("start.sh", engine.substr(start, engine.find("'''", start) - start));
        const std::string folder = fs::path(scratch / "x").parent_path();
        shell(
            fmt::format("cd {0} && PATH={0}:$PATH timeout 60 sh start.sh >/dev/null 2>&1", folder));
        const std::string left =
            "find /proc/[0-9]*/cwd -maxdepth 0 -lname " + folder + " 2>/dev/null; true";
        CHECK(wait_until([&] { return shell(left).empty(); }, after(Seconds{30})));
    }

    TEST_CASE("the default matrix is measured, the same with one job and two, and leaves nothing") {
        const std::string before = host_state();
        const Strings arguments{"--runner=direct", "--runner=option", "--cause-time=0"};
        const Measured run = measured("run", arguments);
        INFO(run.view);
        CHECK(run.exit == 0);
        CHECK(run.story("runc", "seccomp", "launch") == "no-mounts breaks, no-host-admin works");
        CHECK(run.story("runc", "cap-drop", "launch") == "keep-none breaks, no-host-admin already");
        CHECK(run.story("runsc", "pids-max", "launch") == "64 not-landed");
        CHECK(run.story("runsc", "seccomp", "oci") == "no-mounts not-landed");
        CHECK(run.cell("runc", "seccomp").label == Label::stack_policy);
        CHECK(run.cell("runc", "pids-max").label == Label::stack_trivial);
        CHECK(run.cell("bwrap", "pids-max").label == Label::stack_redeploy);
        // Since 2023 the Sentry keeps only six capabilities, so a milder set lands.
        CHECK(run.story("runsc", "cap-drop", "oci") ==
              (contains(shell("runsc --version"), "~2022")
                   ? "keep-none not-landed"
                   : "keep-none not-landed, keep-none+needs works"));
        CHECK(run.cell("runsc", "seccomp").label == Label::pass);
        CHECK(run.cell("runsc", "seccomp").threads.covered > 5);
        CHECK_FALSE(run.cell("runsc", "seccomp").trials.at(0).launches.at(0).helpers.empty());
        CHECK_CONTAINS(run.view, "root stays host root");
        CHECK((run.cell("runc", "apparmor").label == Label::skipped) == !apparmor_is_active());
        CHECK((run.cell("runc", "selinux").label == Label::skipped) == !selinux_is_enforcing());
        CHECK_CONTAINS(run.view, "use --lab");
        CHECK_FALSE(contains(run.view, "\033"));
        int controlled = 0;
        for (const Cell& cell : run.results.cells) {
            for (const Trial& trial : cell.trials) {
                INFO(cell.engine, " ", cell.layer.name(), " ", trial.route, " ", trial.policy);
                if (trial.control || trial.outcome == Outcome::works ||
                    trial.outcome == Outcome::already || trial.outcome == Outcome::breaks) {
                    REQUIRE(trial.control.has_value());
                    CHECK(trial.control->result == Control::Result::bites);
                    ++controlled;
                }
            }
        }
        // Three engines, and the five layers that need no LSM.
        CHECK(controlled >= 15);
        Strings in_parallel = arguments;
        append(in_parallel, {"--jobs", "2"});
        CHECK(measured("run", in_parallel).outcomes() == run.outcomes());
        CHECK(host_state() == before);
    }

    TEST_CASE("a break is confirmed: without the layer it passes, and with it fails again") {
        const Measured run = measured("run", {"--engine", "runc", "--policy", "study", "--layer",
                                              "user-ns", "--runner", "direct"});
        CHECK(run.exit == 0);
        CHECK(run.story("runc", "user-ns", "launch") ==
              "root breaks, default:shifted weakens, default:identity weakens");
        Strings launches;
        for (const LaunchRecord& launch : run.only().trials.at(0).launches) {
            launches.push_back(launch.purpose + (launch.passed ? " passed" : " failed"));
        }
        CHECK(join(launches, ", ") == "trial failed, confirm without passed, confirm with failed");
    }

    TEST_CASE("a filter that forbids the exec itself is a break, and execve is its cause") {
        const Scratch scratch;
        const Measured run =
            measured("run", {"--runner", "direct", "--policy",
                             scratch.write("p.toml", "[seccomp]\ndeny = ['execve', 'write']"), "--",
                             "true"});
        CHECK(run.only().trials.at(0).outcome == Outcome::breaks);
        CHECK(run.only().trials.at(0).cause.value().needs == Strings{"execve"});
    }

    TEST_CASE("the user's own root and workload are used, and the root is left as it was") {
        const Scratch scratch;
        make_rootfs(scratch / "root");
        fs::remove(scratch / "root/proc");
        scratch.write("root/mark", "it's mine");
        const Measured run = measured("run", {"--engine", "runc", "--layer", "pids-max", "--route",
                                              "oci", "--rootfs", scratch / "root", "--workload",
                                              "cat '/mark'", "--expect-output", "it's mine"});
        CHECK(run.outcomes() == "works");
        CHECK_FALSE(is_present(scratch / "root/proc"));
    }

    TEST_CASE("a missing engine is skipped, with the fix") {
        const Scratch scratch;
        const Measured run = measured(
            "run",
            {"--engine",
             scratch.engine(R"(exec "$@")", "[[needs]]\nprogram = 'no-such'\nfix = 'fetch it'")});
        CHECK(run.exit == 3);
        CHECK_CONTAINS(run.view, "no-such is not installed: fetch it");
    }

    TEST_CASE("inspect reads every thread, not the leader alone") {
        const Pipe ready;
        const Child process([&] {
            std::thread([&] {
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                SeccompRule rule;
                rule.calls = {"reboot"};
                install_filter(compile_filter(rule, 0));
                write_all(ready.write.get(), "!");
                pause();
            }).join();
            return 0;
        });
        REQUIRE(wait_readable({ready.read.get()}, after(Seconds{60})));
        const Measured run = measured("inspect", {std::to_string(process.process().pid())});
        CHECK(run.exit == 0);
        for (const char* layer : {"seccomp", "no-new-privs"}) {
            const Cell& cell = run.cell("stackrig-tests", layer);
            CHECK(cell.applied == Applied::partial);
            CHECK(cell.threads.covered == 1);
            CHECK(cell.threads.total == 2);
        }
        CHECK(run.cell("stackrig-tests", "user-ns").applied == Applied::no);
    }

    TEST_CASE("what the host passes on is not credited to the engine") {
        const Scratch scratch;
        Strings words{"setpriv", "--bounding-set=-sys_boot"};
        append(words,
               rig_command({"run", "--runner=direct", "--layer=cap-drop", "--json=-", "--", "true"})
                   .words);
        CHECK_CONTAINS(run({words}).out, R"("applied": "no")");
    }

    TEST_CASE("bad usage exits 2 before anything starts") {
        const Scratch scratch;
        const std::vector<std::pair<Strings, std::string>> cases{
            {{"run", "--layer", "secomp"}, "did you mean 'seccomp'?"},
            {{"run", "--engine", "runk"}, "did you mean 'runc'?"},
            {{"run", "--runner", "systmd"}, "did you mean 'systemd'?"},
            {{"run", "--route", "seccomp=lanch"}, "did you mean 'launch'?"},
            {{"run", "--policy", scratch.write("p.toml", "\n[pidsmax]")},
             "p.toml:2: unknown layer"},
            {{"run", "--policy", scratch / "absent.toml"}, "No such file"},
            {{"run", "--json", scratch / "absent/r.json"}, "cannot be written"},
            {{"run", "--timeout", "0"}, "--timeout"},
            {{"run", "--unit", "nginx"}, "--workload"},
            {{"inspect", "4194303"}, "no live process"},
            {{"frobnicate"}, "subcommand"}};
        for (const auto& each : cases) {
            const Finished finished = run_rig(each.first);
            CHECK(finished.exit->code == 2);
            CHECK_CONTAINS(finished.err, each.second);
        }
    }

    TEST_CASE("without root, run says that it needs it, and doctor and list still answer") {
        const Scratch scratch;
        fs::copy_file(*find_program(rig_command({}).words[0]), scratch / "stackrig");
        const auto as_nobody = [&](const char* subcommand) {
            return run({{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                         scratch / "stackrig", subcommand}});
        };
        CHECK(as_nobody("run").exit->code == 3);
        CHECK_CONTAINS(as_nobody("run").err, "needs root");
        CHECK_CONTAINS(as_nobody("doctor").out, "`run` needs root");
        CHECK_CONTAINS(as_nobody("list").out, "no-host-admin");
    }
}
} // namespace stackrig::test
