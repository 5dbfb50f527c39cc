#include "lab/vm.hpp"
#include "tests/support/exposure.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

std::string in_guest(Vm& vm, const std::string& script) {
    const Finished finished = vm.run({"sh", "-c", script});
    REQUIRE_MESSAGE(finished.ok(), script, finished.out);
    return finished.out;
}

} // namespace

TEST_SUITE("lab") {

    TEST_CASE("the lab measures four engines under all seven layers") {
        const Measured run = measured("run", {"--lab", "--cause-time=0"});
        INFO(run.view);
        CHECK(run.exit == 0);
        CHECK(run.results.cells.size() == 28);
        for (const HostRecord& host : run.results.hosts) {
            CHECK(host.launches > std::ssize(host.engines) * 3);
        }
        for (const Cell& cell : run.results.cells) {
            CHECK(cell.label != Label::skipped);
            CHECK(cell.host == (cell.layer == LayerId::selinux ? "lab/selinux" : "lab/apparmor"));
        }
        for (const char* engine : {"runc", "crun", "runsc", "bwrap"}) {
            CHECK(run.story(engine, "seccomp", "launch") ==
                  "no-mounts breaks, no-host-admin works");
            CHECK(run.story(engine, "apparmor", "launch") ==
                  "stackrig-strict breaks, stackrig-engine works");
            CHECK(run.story(engine, "selinux", "launch") ==
                  "stackrig_strict_t breaks, stackrig_engine_t works");
            CHECK(run.story(engine, "cap-drop", "launch").starts_with("keep-none breaks"));
        }
        CHECK(run.story("runsc", "pids-max", "launch") == "64 not-landed");
        CHECK(run.story("runsc", "user-ns", "launch") == "root works");
        CHECK(run.story("crun", "user-ns", "launch") == "root breaks, identity weakens");
    }

    TEST_CASE(
        "microVMs run in the lab, and one that has to make its tap device needs its capabilities") {
        const Measured run = measured(
            "run", {"--lab", "--engine=qemu@new-tap", "--engine=microsandbox", "--binary",
                    MICROSANDBOX_FOLDER, "--policy=study", "--layer=cap-drop", "--cause-time=0"});
        INFO(run.view);
        CHECK(run.story("qemu@new-tap", "cap-drop", "launch") ==
              "keep-none breaks, keep-none+needs works");
        CHECK_CONTAINS(run.cell("qemu@new-tap", "cap-drop").trials.at(0).detail, "/dev/net/tun");
        CHECK(run.cell("microsandbox", "cap-drop").label == Label::stack_redeploy);
        CHECK(run.cell("microsandbox", "cap-drop").trials.at(0).threads.covered > 3);
        CHECK(run.results.hosts.at(0).engines.at(1).programs.contains(MICROSANDBOX_FOLDER "/msb"));
    }

    TEST_CASE("a stack on a VMM changes what its process can reach, and leaves its guest alone") {
        const Scratch scratch;
        const Measured run = measured(
            "check", {"--lab", "--engine=qemu", "--policy",
                      scratch.write("p.toml", "seccomp.deny = ['bpf', 'add_key', 'ptrace']\n"
                                              "cap-drop.keep = []")});
        INFO(run.view);
        CHECK(run.exit == 0);
        CHECK(answer_of(run, Side::engine, "keyctl_add_key") == "open -> closed by seccomp");
        CHECK(answer_of(run, Side::engine, "mount_tmpfs") == "open -> closed by cap-drop");
        CHECK(answer_of(run, Side::sandbox, "keyctl_add_key") == "open -> open");
        for (const Exposure& each : exposure_of(run)) {
            CHECK_MESSAGE((each.from == Side::engine || each.before.answer == each.last().answer),
                          each.probe);
        }
    }

    TEST_CASE("a secret reaches an engine in the lab, and does not come back") {
        const Scratch scratch;
        const std::string engine =
            scratch.engine(R"sh(test "${#KEY}" = 10 && echo "$KEY" && exec "$@")sh",
                           "[secrets.key]\nvariable = 'KEY'");
        Strings words{"env", R"(KEY=a'b "$c\ d)"};
        append(words,
               rig_command({"run", "--lab", "--engine", engine, "--layer=no-new-privs", "--json=-"})
                   .words);
        const Finished finished = run({words}, Seconds{600});
        CHECK_CONTAINS(finished.out, R"("outcome": "works")");
        CHECK_CONTAINS(finished.out, R"("output": "{key}\n)");
        CHECK_FALSE(contains(finished.out, "a'b"));
    }

    TEST_CASE("[short] files that the command line names go into the lab") {
        const Scratch scratch;
        fs::create_symlink(scratch.write("it's real", "#!/bin/sh\ncat \"$1\"", 0755),
                           scratch / "tool");
        const Measured run =
            measured("run", {"--lab", "--policy", scratch.write("p 1.toml", "[no-new-privs]"),
                             "--expect-output=$carried", "--", scratch / "tool",
                             scratch.write("data", "$carried")});
        CHECK(run.outcomes() == "works");
    }

    TEST_CASE("tighten's report from the lab has its last check once, and says where it ran") {
        const Scratch scratch;
        const Measured found = measured(
            "tighten", {"--lab", "--layer=no-new-privs", "--out", scratch / "out", "--", "true"});
        CHECK_MESSAGE(found.exit == 0, found.view);
        const std::string report = read_or_empty(scratch / "out/report.txt");
        CHECK(report == found.view);
        CHECK_CONTAINS(report, "This tested the lab");
        const std::string verdict = "The check passed: the stack is enforced.\n";
        CHECK(report.substr(report.find(verdict)) == verdict);
    }

    TEST_CASE("an engine's one-time work is tried again under a stack around it") {
        const Scratch scratch;
        const auto outcome_without = [&](const std::string& capability) {
            return measured(
                       "check",
                       {"--lab", "--engine=podman", "--route=launch", "--cause-time=0", "--policy",
                        scratch.write("a.conf", "[Service]\nCapabilityBoundingSet=~" + capability)})
                .outcomes();
        };
        CHECK(outcome_without("CAP_MAC_ADMIN") == "breaks");
        CHECK(outcome_without("CAP_SYS_BOOT") == "already");
    }

    TEST_CASE("results come out of the lab though an undo fails there") {
        const Measured run =
            measured("run", {"--lab", "--runner=direct", "--layer=no-new-privs", "--", "sh", "-c",
                             "echo junk >/var/lib/stackrig/journal/0.json"});
        CHECK(run.exit == 4);
        CHECK(run.outcomes() == "works");
    }

    TEST_CASE("the guides take a Compose service and a Deployment to a verdict") {
        for (const char* guide : {"compose.md", "kubernetes.md"}) {
            const Finished done = follow_guide(guide, SOURCE_FOLDER "/tests/guide_image.sh");
            CHECK_MESSAGE(done.ok(), done.out, done.err);
            CHECK(split(done.out, "\n").back().starts_with("The check passed"));
        }
    }

    TEST_CASE("Ctrl-C leaves no VM") {
        const std::string vms = "pgrep -x qemu-system-x86 || true";
        const std::string before = shell(vms);
        Child rig(becoming(rig_command({"run", "--lab"}), {}));
        await([&] { return shell(vms) != before; });
        rig.process().signal(SIGINT);
        CHECK(rig.wait(after(Seconds{60}))->code == 130);
        CHECK(shell(vms) == before);
        CHECK_CONTAINS(join(split(run_rig({"lab", "status"}).out), " "), "apparmor snapshot ready");
    }

    TEST_CASE("after a reset in the middle of an edit, restore puts the host back") {
        Vm vm({}, Boot::apparmor, *find_program(rig_command({}).words[0]));
        CHECK(in_guest(vm, "ip route show default").empty());
        in_guest(vm, docker_works);
        const std::string before = in_guest(vm, host_state_script() + "; sync");
        in_guest(
            vm,
            "systemd-run -q stackrig run --engine=docker --layer=user-ns --route=daemon.json\n"
            "timeout 300 sh -c 'until grep -q remap /etc/docker/daemon.json; do sleep 0.2; done'");
        vm.reset();
        CHECK(in_guest(vm, host_state_script()) != before);
        CHECK(vm.run({"stackrig", "run"}).exit->code == 4);
        in_guest(vm, "stackrig restore");
        CHECK(in_guest(vm, host_state_script()) == before);
        in_guest(vm, docker_works);
    }
}
} // namespace stackrig::test
