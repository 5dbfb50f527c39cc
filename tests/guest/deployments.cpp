#include "engines/engine_commands.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("layered") {

    TEST_CASE("rootless Podman takes no_new_privs as a flag, and cannot start under it") {
        const Measured run =
            measured("run", {"--engine=podman-rootless", "--layer=no-new-privs", "--cause-time=0"});
        CHECK_MESSAGE(run.story("podman-rootless", "no-new-privs", "flags") == "set works",
                      run.view);
        CHECK(run.story("podman-rootless", "no-new-privs", "launch") == "set breaks");
    }

    TEST_CASE("ctr and systemd-nspawn take a filter and an empty set of capabilities as flags") {
        const Measured run =
            measured("run", {"--engine=containerd", "--engine=systemd-nspawn", "--route=flags",
                             "--layer=seccomp", "--layer=cap-drop"});
        CHECK_MESSAGE(run.outcomes() == "works works works works", run.view);
    }
}

TEST_SUITE("daemons") {

    TEST_CASE("a Compose service is read back from Docker, and fails if it is privileged") {
        const Measured run = measured(
            "check", {"--fields-only", "--policy=" SOURCE_FOLDER "/tests/data/compose.yaml"});
        CHECK_MESSAGE(run.outcomes() == "works works works works", run.view);

        const Scratch scratch;
        const Measured privileged = measured(
            "check",
            {"--fields-only", "--cause-time=0", "--policy",
             scratch.write("a.yaml", "services: {a: {privileged: true, cap_drop: [ALL]}}")});
        CHECK(privileged.exit == 1);
        CHECK_CONTAINS(privileged.cell("docker", "cap-drop").trials.at(0).detail, "is privileged");
    }

    TEST_CASE("a Quadlet and a containers.conf are read back from Podman") {
        // Under no_new_privs, Podman 5.4's AppArmor profile refuses signals within the container.
        const Measured quadlet =
            measured("check", {"--fields-only", "--accept=signals",
                               "--policy=" SOURCE_FOLDER "/tests/data/web.container"});
        CHECK_MESSAGE(quadlet.outcomes() == "works works works works", quadlet.view);

        const Scratch scratch;
        const Measured conf = measured(
            "check", {"--engine=podman", "--policy",
                      scratch.write("containers.conf", "[containers]\npids_limit = 50\n")});
        CHECK_MESSAGE(conf.outcomes() == "works", conf.view);
    }

    TEST_CASE("inspect --all names Docker's containers and Sentries, and fails a weaker one") {
        const Scratch scratch;
        shell(std::string(docker_works) + R"(
            start() { docker run --detach --network=none "$@" check /bin/busybox sleep 600; }
            start --name=audit-web --cap-drop=ALL && start --name=audit-guest --runtime=runsc)");
        const Finished first =
            run_rig({"inspect", "--all", "--filters", "--json", scratch / "known.json"});
        CHECK_CONTAINS(first.out, "2 sandboxes");
        CHECK_CONTAINS(first.out, "docker audit-guest ");
        shell("docker rm --force audit-web && docker run --detach --network=none --name=audit-web "
              "check /bin/busybox sleep 600");
        const Measured weaker = measured("inspect", {"--all", "--expect", scratch / "known.json"});
        CHECK_CONTAINS(weaker.view, "FAILED: 1 of 2: docker audit-web");
        const auto exit_with = [&](const std::string& flags) {
            shell("docker rm --force audit-web && docker run --detach --network=none "
                  "--name=audit-web " +
                  flags + " check /bin/busybox sleep 600");
            return measured("inspect", {"--all", "--filters", "--expect", scratch / "known.json"})
                .exit;
        };
        CHECK(exit_with("--cap-drop=ALL") == 0);
        CHECK(exit_with("--cap-drop=ALL --device-cgroup-rule='b *:* rwm'") == 1);
        shell("docker rm --force audit-web audit-guest");
    }

    TEST_CASE("under systemd, --concurrent shares one limit, and --user needs no wrapper") {
        const Scratch scratch;
        const std::string before = host_state();
        const Strings check{"--engine=bwrap", "--user=nobody", "--cause-time=0", "--policy",
                            scratch.write("a.conf", "[Service]\nTasksMax=8\n")};
        const Measured one = measured("check", check);
        REQUIRE_MESSAGE(one.outcomes() == "works", one.view);
        CHECK(one.only().trials.at(0).postures.at(0).posture.ids.uids.at(0) == 65534);
        const Measured many = measured("check", with(check, {"--concurrent=5"}));
        CHECK_MESSAGE(many.outcomes() == "breaks", many.view);
        CHECK(host_state() == before);
    }

    TEST_CASE("a user's own service takes a drop-in, and is put back") {
        const Scratch scratch;
        shell(R"(set -e
            useradd --create-home --uid 4321 audit-user
            mkdir -p /home/audit-user/.config/systemd/user/default.target.wants /run/user/4321
            cd /home/audit-user/.config/systemd/user
            printf '[Service]\nExecStart=/bin/sleep 600\n' >nap.service
            ln -s ../nap.service default.target.wants
            chown -R 4321 /home/audit-user /run/user/4321
            systemd-run --unit=audit-user --uid=4321 --setenv=XDG_RUNTIME_DIR=/run/user/4321 \
                --property=Delegate=yes --property=Type=notify /usr/lib/systemd/systemd --user)");
        const Strings service{"--unit=nap", "--user=audit-user", "--policy",
                              scratch.write("a.conf", "[Service]\nNoNewPrivileges=yes\n")};
        const Measured run = measured("check", with(service, {"--workload=true"}));
        CHECK_MESSAGE(run.outcomes() == "works", run.view);
        CHECK(measured("inspect", service).exit == 1);
        shell("systemctl stop audit-user && userdel --remove audit-user");
    }
}
} // namespace stackrig::test
