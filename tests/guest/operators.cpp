#include "host/systemd.hpp"
#include "layers/capabilities.hpp"
#include "layers/comparison.hpp"
#include "layers/newer_syscalls.hpp"
#include "layers/thread.hpp"
#include "policies/policy_file.hpp"
#include "reports/reasons.hpp"
#include "results/grading.hpp"
#include "tests/support/support.hpp"
#include "trials/attempt.hpp"

#include <unistd.h>

namespace stackrig::test {
namespace {

/// What stock systemd gives a process under these lines of [Service].
ProcessPosture posture_under(const std::string& lines) {
    const std::string unit = "reference-" + random_hex(8) + ".service";
    write_durably(runtime_units / unit, "[Unit]\nDefaultDependencies=no\n[Service]\n" + lines +
                                            "\nType=exec\nExecStart=/bin/sleep 600\n");
    Systemd& systemd = Systemd::connection();
    REQUIRE_MESSAGE(systemd.restart(unit, Systemd::patience).ok(), lines);
    ProcessPosture posture = read_posture(systemd.main_process(unit).value()).value();
    read_filters(posture);
    systemd.discard(unit);
    fs::remove(runtime_units / unit);
    return posture;
}

/// All but what runs the unit's own program, or would clash with the real service.
std::string service_section(const std::string& file) {
    return shell(
        "sed -n '/^.Service/,/^.Install/p' " + file +
        R"( | grep -Ev '^(\[|Exec[SRC]|Type|BusName|Sockets|Restart|Watchdog|RuntimeDir|Standard)')");
}

} // namespace

TEST_SUITE("imports") {

    TEST_CASE("each hardened unit gives the posture under our import that systemd gives it") {
        // A unit with NoExecPaths= runs only its own program.
        Strings units = split(shell("grep -l ^SystemCallFilter= $(find /usr/lib/systemd/system "
                                    "-type f) | xargs grep -L ^NoExecPaths= | sort"));
        REQUIRE(units.size() > 5);
        units.push_back(hardened_unit);
        fs::current_path("/");
        for (const std::string& unit : units) {
            INFO(unit);
            // A unit may lift the host's limit on tasks.
            const Measured run = measured(
                "check", {"--policy", unit, "--cause-time=0", "--allow-weaker", "--", "true"});
            for (const Cell& cell : run.results.cells) {
                const Trial& trial = cell.trials.at(0);
                REQUIRE_MESSAGE((cell.layer == LayerId::settings || holds(trial)), run.view);
                // The next test shows why that one may not land.
                for (const SettingResult& each : trial.settings) {
                    CHECK_MESSAGE((each.outcome != Outcome::not_landed ||
                                   each.key == "ProtectKernelTunables"),
                                  run.view);
                }
            }
            // Where the settings lift a limit, only their own trial is of the whole stack.
            const Posture& imported = run.results.cells.back().trials.at(0).postures.at(0).posture;
            const Thread stock = posture_under(service_section(unit)).threads.at(0);
            Differences differences = compare(imported, stock);
            // DynamicUser= takes other IDs each time.
            std::erase_if(differences, [](const Difference& each) {
                return each.direction == Difference::Direction::changed;
            });
            CHECK(differences_text(differences) == "");

            // Where there is no systemd, the rules stand in for their lines.
            const std::vector<Policy> policies = load_policies({unit}).policies;
            Strings lines;
            CapabilitySet kept = all_capabilities();
            for (const Policy& policy : policies) {
                append(lines, policy.origin.lines);
                const auto* cap_drop = std::get_if<CapDropRule>(&policy.rule);
                kept &= cap_drop == nullptr ? kept : ~cap_drop->dropped;
            }
            const Thread thread = posture_under(join(lines, "\n")).threads.at(0);
            const CallSet ours =
                refused_by(compile_filter(std::get<SeccompRule>(policies.at(0).rule), 0));
            // systemd cannot name the calls that this kernel lacks, and uprobe is one of those.
            Strings differing =
                names_in((ours ^ refused_by_any(thread.filters.value())) & ~absent_calls());
            std::erase(differing, "uprobe");
            CHECK(join(differing, " ") == "");
            CHECK(thread.capabilities.bounding == kept);
        }
    }

    TEST_CASE("ProtectKernelTunables= has not landed where systemd leaves /sys writable") {
        const Scratch scratch;
        fs::current_path("/");
        const std::string setting = "ProtectKernelTunables=yes";
        const bool writable = contains(
            shell("systemd-run -qP -p " + setting + " grep ' /sys ' /proc/self/mounts"), " rw,");
        const Measured run = measured(
            "check", {"--policy", scratch.write("a.conf", "[Service]\n" + setting), "--", "true"});
        CHECK_MESSAGE(run.outcomes() == (writable ? "not-landed" : "works"), run.view);
    }

    TEST_CASE(
        "[short] a probe is refused the same calls under our import of a profile as under Docker") {
        const Scratch scratch;
        const std::string under_docker = shell(fmt::format(
            "tar -C {} -c probe | docker import - probe >/dev/null && docker run --rm "
            "--network=none "
            "--security-opt seccomp={} --cap-drop=ALL --cap-add=SYS_CHROOT probe /probe",
            fs::path(PROBE).parent_path().string(), docker_profile));
        const Measured run = measured(
            "check", {"--policy", docker_profile, "--policy",
                      scratch.write("p.toml", "cap-drop.keep = ['sys_chroot']"), "--", PROBE});
        // The workload is there to be refused.
        CHECK_MESSAGE(has(split(run.outcomes()), "degrades"), run.view);
        CHECK(split(under_docker).size() > 5);
        CHECK(run.cell("probe", "seccomp").trials.at(0).launches.at(0).output == under_docker);
        CHECK(
            measured("check", {"--policy=/usr/share/containers/seccomp.json", "--", "true"}).exit ==
            0);
    }

    TEST_CASE("another setting is applied and named as the cause, and one that systemd skips is no "
              "pass") {
        const Scratch scratch;
        const std::string before = host_state();
        const auto check = [&](const std::string& lines) {
            return measured("check", {"--policy", scratch.write("a.conf", "[Service]\n" + lines),
                                      "--cause-time=300", "--", "sh", "-c",
                                      R"(touch /usr && test "$0" = '%n$x')", "%n$x"});
        };
        const Measured broken =
            check("LockPersonality=yes\nProtectSystem=strict\nNoNewPrivileges=yes");
        CHECK(broken.exit == 1);
        const Cause cause = broken.cell("sh", "settings").trials.at(0).cause.value();
        CHECK(cause.needs == Strings{"no ProtectSystem"});
        CHECK(cause.proven);

        const Measured misspelt = check("ProtectSytem=strict\nProtectHome=maybe");
        CHECK(misspelt.exit == 3);
        CHECK_CONTAINS(misspelt.only().reason, "ProtectSytem (" + scratch / "a.conf:2");
        CHECK_CONTAINS(misspelt.only().reason, "ProtectHome (" + scratch / "a.conf:3");
        CHECK(host_state() == before);
    }

    TEST_CASE("other settings work only where they can reach the engine process") {
        const Scratch scratch;
        const auto outcome = [&](const char* engine, const char* route, const std::string& line) {
            return measured("check", {"--engine", engine, "--route", route, "--cause-time=0",
                                      "--policy", scratch.write("a.conf", "[Service]\n" + line)})
                .outcomes();
        };
        CHECK(outcome("bwrap", "launch", "MemoryMax=1G") == "unverified");
        // crun's container leaves the unit's cgroup, and still descends from the unit.
        CHECK(outcome("crun", "launch", "MemoryMax=1G") == "not-landed");
        CHECK(outcome("crun", "launch", "KeyringMode=private") == "unverified");
        CHECK(outcome("crun", "launch", "LockPersonality=yes") == "works");
        // Docker's containers descend from containerd, and their own filter allows some personas.
        CHECK(outcome("docker", "docker.service", "KeyringMode=private") == "inconclusive");
        CHECK(outcome("docker", "docker.service", "LockPersonality=yes") == "not-landed");
    }

    TEST_CASE("a drop-in that the unit's own lines would widen does not land") {
        const Scratch scratch;
        write_durably(runtime_units / "wide.service",
                      "[Service]\nExecStart=/bin/sleep 600\nCapabilityBoundingSet=CAP_KILL");
        shell("systemctl start wide");
        CHECK(run_rig({"init", "--unit=wide", "--out", scratch / "wide.toml"}).ok());
        const Measured run = measured(
            "check",
            {"--engine", scratch / "wide.toml", "--workload=true", "--policy",
             scratch.write("a.conf", "[Service]\nCapabilityBoundingSet=CAP_CHOWN\nTasksMax=9")});
        CHECK(run.outcomes() == "not-landed works");
    }

    TEST_CASE("a service that fails before its main process is quoted in the cause") {
        const Scratch scratch;
        write_durably(runtime_units / "early.service",
                      "[Service]\nExecStartPre=/usr/sbin/chroot / true\nExecStart=/bin/sleep 600");
        const Measured run =
            measured("run", {"--unit=early", "--workload=true", "--cause-time=0", "--policy",
                             scratch.write("p.toml", "cap-drop.drop = ['sys_chroot']")});
        CHECK(run.outcomes() == "breaks");
        CHECK_CONTAINS(run.only().trials.at(0).cause.value().summary, "cannot change root");
    }

    TEST_CASE("what a service needs only to stop is learned, and a check misses none") {
        const Scratch scratch;
        write_durably(runtime_units / "tidy.service",
                      "[Service]\nExecStart=/bin/sleep 600\nExecStop=/usr/sbin/chroot / true");
        write_durably(runtime_units / "user.service",
                      "[Unit]\nRequires=tidy.service\n[Service]\nExecStart=/bin/sleep 600");
        shell("systemctl start tidy");
        const Measured found =
            measured("tighten", {"--unit=tidy", "--workload=true", "--layer=seccomp",
                                 "--layer=pids-max", "--sandboxes=3", "--out", scratch / "out"});
        CHECK_MESSAGE(found.outcomes() == "works works", found.view);
        CHECK_CONTAINS(join(split(found.view), " "), "shared by all sandboxes, and sized for 3");
        CHECK_CONTAINS(read_or_empty(scratch / "out/tidy.service.conf"), "SystemCallFilter=@mount");

        const Strings check{"--unit=tidy", "--workload=true", "--cause-time=0", "--policy",
                            scratch.write("p.toml", "cap-drop.drop = ['sys_chroot']")};
        const Measured broken = measured("check", check);
        CHECK(broken.outcomes() == "breaks");
        CHECK_CONTAINS(broken.only().trials.at(0).detail, "did not stop cleanly");

        shell("systemctl start user");
        const Measured needed = measured("check", check);
        CHECK_CONTAINS(needed.only().trials.at(0).notes.at(0), "would stop user.service");
        shell("systemctl is-active tidy && systemctl is-active user && systemctl stop tidy");
    }

    TEST_CASE(
        "an AppArmor profile is tried from its file, and never as the host's own of that name") {
        const Scratch scratch;
        const auto check = [&](const std::string& name) {
            return measured("check",
                            {"--policy",
                             scratch.write("mine", "profile " + name + " {\r\n file,\r\n}"), "--",
                             "true"});
        };
        CHECK(check("mine").outcomes() == "works");
        CHECK(check("docker-default").exit == 3);
    }

    TEST_CASE("a daemon.json goes to the daemon whole, and a key that it refuses fails the check") {
        const Scratch scratch;
        const Measured run = measured(
            "check", {"--engine=docker", "--cause-time=0", "--policy",
                      scratch.write("daemon.json",
                                    R"({"no-new-privileges": true, "default-pids-limit": 9})")});
        CHECK(run.exit == 1);
        CHECK(run.outcomes() == "rejected rejected");
        CHECK_CONTAINS(run.view, "default-pids-limit");
    }

    TEST_CASE("--host measures through ssh, leaves nothing there, and says where it could not") {
        const Scratch scratch;
        shell(
            R"(cd ~/.ssh && ssh-keygen -qt ed25519 -N '' -f id_ed25519 && cat id_ed25519.pub >>authorized_keys
            printf '%s\n' 'Host closed' 'Port 1' 'Host *' 'HostName 127.0.0.1' 'StrictHostKeyChecking no' \
                'LogLevel ERROR' 'KexAlgorithms curve25519-sha256' >config)");
        const std::string policy = scratch.write("it's.toml", "[no-new-privs]");
        const Measured run = measured("run", {"--host=root@one", "--host=root@closed",
                                              "--host=root@two", "--policy", policy, "--", "true"});
        CHECK(run.exit == 3);
        CHECK(run.outcomes() == "works inconclusive works");
        CHECK(distinct(run.results.cells, &Cell::host) ==
              Strings{"root@one", "root@closed", "root@two"});
        CHECK(run.results.cells.at(0).trials.at(0).policy_files == Strings{policy});

        const Measured partly = measured(
            "check", {"--host=closed", "--host=one", "--strict", "--policy", policy, "--", "true"});
        CHECK(partly.exit == 3);
        CHECK(partly.view.ends_with("so it has not passed.\n"));
        CHECK(has(partly.results.hosts.at(1).arguments, "--strict"));

        const std::string junk = "/var/lib/stackrig/journal/0.json";
        const Measured spoilt = measured(
            "run", {"--host=one", "--policy", policy, "--", "sh", "-c", "echo junk >" + junk});
        fs::remove(junk);
        CHECK(spoilt.exit == 4);
        CHECK(spoilt.outcomes() == "works");

        Child rig(becoming(
            rig_command({"run", "--host=one", "--policy", policy, "--", "sleep", "601"}), {}));
        const Command sleeper{{"pgrep", "-xf", "sleep 601"}};
        await([&] { return stackrig::run(sleeper).ok(); });
        rig.process().signal(SIGINT);
        CHECK(rig.wait(after(Seconds{120}))->code == 130);
        CHECK_FALSE(stackrig::run(sleeper).ok());
        CHECK(shell("ls /var/tmp | grep stackrig-stage; ls /var/lib/stackrig/journal").empty());

        shell("mount --bind -o noexec /var/tmp /var/tmp");
        const Finished stuck = run_rig({"check", "--host=one", "--policy", policy, "--", "true"});
        shell("umount /var/tmp");
        CHECK(stuck.exit->code == 3);
        CHECK_CONTAINS(stuck.err, "cannot start on one");
    }
}
} // namespace stackrig::test
