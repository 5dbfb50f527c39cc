#include "host/lsm.hpp"
#include "host/embedded.hpp"
#include "host/systemd.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("apparmor") {

    TEST_CASE("TasksMax does not land on an engine that leaves the cgroup") {
        const Measured run = measured("run", {"--engine=runc", "--engine=bwrap", "--layer=pids-max",
                                              "--policy=study", "--runner=systemd"});
        CHECK(run.story("runc", "pids-max", "launch") == "1024 not-landed");
        CHECK(run.story("bwrap", "pids-max", "launch") == "1024 works");
        // Every unit has DefaultTasksMax, which is the host's doing.
        CHECK(run.cell("bwrap", "pids-max").applied == Applied::no);
    }

    TEST_CASE("systemd loads an allow list that leaves clone3 out") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "seccomp.allow = ['@basic-io', '@file-system']");
        CHECK(measured("run", {"--policy", policy, "--runner=systemd", "--", "true"}).outcomes() ==
              "works");
    }

    TEST_CASE("SELinuxContext, which systemd ignores on this boot, is skipped") {
        const Measured run = measured("run", {"--layer=selinux", "--runner=systemd", "--", "true"});
        CHECK(run.outcomes() == "skipped skipped");
        CHECK(run.exit == 3);
    }

    TEST_CASE("[short] a profile that is unconfined, complains or does not bite does not work") {
        const Scratch scratch;
        const std::string before = host_state();
        const auto outcome = [&](const std::string& flags, const std::string& rules) {
            scratch.write("own",
                          fmt::format("profile own {} {{ file, signal, {} }}", flags, rules));
            const std::string policy = scratch.write(
                "p.toml", "[apparmor]\nprofile = 'own'\nfile = 'own'\nprobe = '/etc/hostname'");
            return measured("run", {"--policy", policy, "--runner=systemd", "--runner=direct", "--",
                                    "true"})
                .outcomes();
        };
        const std::string deny = "deny /etc/hostname r,";
        CHECK(outcome("", deny) == "works works");
        CHECK(outcome("flags=(complain)", deny) == "not-landed not-landed");
        CHECK(outcome("flags=(unconfined)", deny) == "not-landed not-landed");
        CHECK(outcome("", "") == "inconclusive inconclusive");
        CHECK(host_state() == before);
    }

    TEST_CASE("a profile that was loaded before the run is neither replaced nor unloaded") {
        load_apparmor_profiles("profile stackrig-engine flags=(complain) { file, }");
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "[apparmor]\nprofile = 'stackrig-engine'");
        const Measured run = measured("run", {"--policy", policy, "--", "true"});
        CHECK(run.outcomes() == "inconclusive");
        CHECK_MESSAGE(run.only().trials.at(0).why.kind == Reason::Kind::label_preloaded, run.view);
        CHECK(apparmor_profile_is_loaded("stackrig-engine"));
        unload_apparmor_profile("stackrig-engine");
    }

    TEST_CASE(
        "a silent deny rule is a proven cause with the profile's text, and a suspect without") {
        const Scratch scratch;
        scratch.write("own",
                      "profile own {\n file,\n deny /etc/hostname r,\n deny /etc/hosts r,\n}");
        const auto cause = [&](const std::string& policy, const Strings& command) {
            Strings arguments{"--policy", scratch.write("p.toml", policy), "--cause-time=300",
                              "--"};
            append(arguments, command);
            return measured("run", arguments).only().trials.at(0).cause.value();
        };
        const Cause own = cause("apparmor = {profile = 'own', file = 'own'}",
                                {"chroot", "/", "cat", "/etc/hosts"});
        CHECK(join(own.needs, ", ") == "capability sys_chroot, no deny /etc/hosts r");
        CHECK(own.proven);
        const Cause docker =
            cause("apparmor.profile = 'docker-default'", {"unshare", "--mount", "true"});
        CHECK(has(docker.needs, "mount"));
        CHECK_FALSE(docker.proven);
        CHECK(read_file("/sys/module/apparmor/parameters/audit")->starts_with("normal"));
    }

    TEST_CASE("an engine that hangs under a profile which admits no signal is still removed") {
        const Scratch scratch;
        const std::string before = host_state();
        const std::string profile =
            scratch.write("deaf", "abi <abi/3.0>,\nprofile deaf {\n file,\n}");
        const std::string script =
            R"(grep -q deaf /proc/self/attr/current && exec sleep 900; exec "$@")";
        for (Strings arguments : {Strings{"--engine", scratch.engine(script), "--runner=systemd"},
                                  Strings{"--", "sh", "-c", script, "sh", "true"}}) {
            arguments.insert(arguments.begin(), {"--policy", profile, "--runner=direct",
                                                 "--timeout=4", "--cause-time=0"});
            const Measured run = measured("run", arguments);
            CHECK(run.only().trials.at(0).policy == "deaf");
            for (const Trial& trial : run.only().trials) {
                // The rig goes on to its own profiles, under which the engine runs.
                CHECK_MESSAGE((trial.outcome == Outcome::hangs) == (trial.policy == "deaf"),
                              run.view);
            }
        }
        CHECK(shell("pgrep -xf 'sleep 900' || true").empty());
        CHECK(host_state() == before);
    }

    TEST_CASE("a learned profile runs the workload, and refuses a path that it did not learn") {
        const Scratch scratch;
        const Measured run = measured("tighten", {"--exact", "--layer=apparmor", "--out",
                                                  scratch / "out", "--", "cat", "/etc/hostname"});
        INFO(run.view);
        REQUIRE(run.only().trials.at(0).policy == "learned");
        CHECK(run.outcomes() == "works");
        CHECK(measured("check", {"--policy", scratch / "out/policy.toml", "--cause-time=0", "--",
                                 "cat", "/etc/hosts"})
                  .outcomes() == "breaks");
        // No run sent it a signal, and it must still be able to get one.
        CHECK(trim(shell("cd " + scratch / "out" + R"(; apparmor_parser *.apparmor; mkfifo in
            aa-exec -p $(basename *.apparmor .apparmor) cat <>in >/dev/null 2>&1 &
            timeout 60 sh -c "until grep -q learned /proc/$!/attr/current; do sleep 0.1; done"
            kill $! && wait $! || echo $?; apparmor_parser -R *.apparmor)")) == "143");
    }

    TEST_CASE(
        "the drop-in that tighten writes runs under stock systemd, and has no spare capability") {
        const Scratch scratch;
        const std::string command =
            "unshare --ipc --fork chroot / sh -c 'cat /etc/hostname /proc/self/status'";
        const Measured run =
            measured("tighten", {"--exact", "--layer=seccomp", "--layer=apparmor",
                                 "--layer=cap-drop", "--layer=no-new-privs", "--cause-time=0",
                                 "--out", scratch / "out", "--", "sh", "-c", command});
        REQUIRE_MESSAGE(run.outcomes() == "works works works works", run.view);
        shell("apparmor_parser " + scratch / "out/*.apparmor");
        const fs::path unit = runtime_units / "deployed.service";
        const fs::path drop_ins = runtime_units / "deployed.service.d";
        fs::create_directory(drop_ins);
        fs::copy_file(scratch / "out/drop-in.conf", drop_ins / "tight.conf");
        write_durably(
            unit, "[Unit]\nStartLimitIntervalSec=0\n[Service]\nType=oneshot\nExecStart=sh -c \"" +
                      command + "\"\n");
        shell("for i in $(seq 20); do systemctl start deployed || exit; done");
        for (const std::string capability : {"CAP_SYS_ADMIN", "CAP_SYS_CHROOT"}) {
            write_durably(drop_ins / "tighter.conf",
                          "[Service]\nCapabilityBoundingSet=~" + capability);
            shell("systemctl daemon-reload && ! systemctl start deployed");
        }
        CHECK_CONTAINS(run.view, "keep CAP_SYS_CHROOT, CAP_SYS_ADMIN:");
        shell("systemctl reset-failed deployed; apparmor_parser -R " + scratch / "out/*.apparmor");
        fs::remove_all(drop_ins);
        fs::remove(unit);
    }

    TEST_CASE("the study's policies, through a transient unit") {
        const Measured run = measured(
            "run", {"--engine=runc", "--policy=study", "--runner=systemd", "--cause-time=0"});
        // One route that misses does not show that the others do.
        CHECK(run.cell("runc", "pids-max").reason == "these routes were not tried: oci");
        for (const char* layer : {"seccomp", "apparmor", "user-ns"}) {
            CHECK(run.cell("runc", layer).trials.at(0).outcome == Outcome::breaks);
            CHECK(run.cell("runc", layer).trials.at(0).launches.size() == 3);
        }
        // The host's own profile cannot be eased, so the rig's stand in for it.
        CHECK(
            run.story("runc", "apparmor", "launch") ==
            "docker-default breaks, default:stackrig-strict breaks, default:stackrig-engine works");
        // Its label is a name, and no confinement.
        CHECK(run.cell("runc", "apparmor").posture == Strings{"runc (unconfined)"});
        CHECK(run.cell("runc", "apparmor").applied == Applied::no);
    }
}

TEST_SUITE("selinux") {

    TEST_CASE(
        "a shipped domain lands, a permissive one does not count, and a refused one is rejected") {
        const Scratch scratch;
        const std::string before = host_state();
        scratch.write("loose.cil",
                      replace_all(std::string(embedded_files().at("policies/shipped/stackrig.cil")),
                                  "stackrig_", "loose_") +
                          "(typepermissive loose_engine_t)");
        const std::string policy = scratch.write("p.toml", R"(
        [[selinux]]
        context = "system_u:system_r:container_t:s0"
        [[selinux]]
        context = "system_u:system_r:loose_engine_t:s0"
        file = "loose.cil"
        [[selinux]]
        context = "system_u:system_r:stackrig_base_t:s0"
        [[selinux]]
        context = "system_u:system_r:stackrig_engine_t:s0")");
        const Measured run = measured(
            "run", {"--policy", policy, "--runner=systemd", "--runner=direct", "--", "true"});
        CHECK_MESSAGE(run.outcomes() == "rejected not-landed not-landed works "
                                        "rejected not-landed not-landed works",
                      run.view);
        CHECK(run.only().applied == Applied::no);
        CHECK(run.only().trials.back().control->result == Control::Result::bites);
        CHECK(host_state() == before);
    }

    TEST_CASE("a permission that the domain lacks is a proven cause") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "selinux.context = 'system_u:system_r:stackrig_engine_t:s0'");
        const Measured run = measured(
            "run", {"--policy", policy, "--cause-time=900", "--", "head", "-c0", "/etc/shadow"});
        const Cause cause = run.only().trials.at(0).cause.value();
        CHECK_CONTAINS(join(cause.needs, ", "), "shadow_t:file open, shadow_t:file read");
        CHECK_MESSAGE(cause.proven, cause.summary);
        // With that allowed, the domain would not refuse what it is known by.
        CHECK(run.only().label == Label::engine_blocks);
        CHECK_FALSE(contains(shell("semodule -l"), "stackrig"));
    }

    TEST_CASE("Docker's label flag lands only with selinux-enabled") {
        const Scratch scratch;
        const std::string before = host_state();
        const Measured run = measured(
            "run", {"--engine=docker", "--route=flags", "--route=selinux-enabled", "--policy",
                    scratch.write("p.toml",
                                  "selinux.context = 'system_u:system_r:stackrig_engine_t:s0'")});
        CHECK_MESSAGE(run.outcomes() == "not-landed works", run.view);
        CHECK(host_state() == before);
    }

    TEST_CASE("a domain without nnp_transition conflicts with no_new_privs") {
        const Scratch scratch;
        const std::string shipped(embedded_files().at("policies/shipped/stackrig.cil"));
        scratch.write("plain.cil", replace_all(replace_all(shipped, "stackrig_", "plain_"),
                                               "nnp_transition ", ""));
        const std::string policy = scratch.write("p.toml", R"(
        [selinux]
        context = "system_u:system_r:plain_engine_t:s0"
        file = "plain.cil"
        [no-new-privs])");
        const Measured run =
            measured("check", {"--policy", policy, "--cause-time=300", "--", "true"});
        CHECK(run.exit == 1);
        CHECK_CONTAINS(run.view, "selinux and no-new-privs conflict");
    }
}
} // namespace stackrig::test
