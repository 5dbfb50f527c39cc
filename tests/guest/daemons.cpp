#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

const std::string daemon_json = "/etc/docker/daemon.json";
const Strings edit_daemon{"run", "--engine=docker", "--layer=no-new-privs", "--route=daemon.json"};

/// Changes the guest for the length of a test.
class Meanwhile {
public:
    Meanwhile(const std::string& change, std::string undo) : undo_(std::move(undo)) {
        shell(change);
    }
    ~Meanwhile() { CHECK(run({{"sh", "-c", undo_}}).ok()); }
    Meanwhile(const Meanwhile&) = delete;
    Meanwhile& operator=(const Meanwhile&) = delete;

private:
    std::string undo_;
};

std::string docker_pid() {
    return shell("systemctl show -p MainPID docker");
}

Meanwhile docker_drop_in(const std::string& lines) {
    const std::string restart =
        "; systemctl daemon-reload; systemctl reset-failed; systemctl restart docker";
    return {"mkdir /etc/systemd/system/docker.service.d; echo " +
                shell_quote("[Service]\n" + lines) +
                " >/etc/systemd/system/docker.service.d/test.conf" + restart,
            "rm -r /etc/systemd/system/docker.service.d" + restart};
}

} // namespace

TEST_SUITE("daemons") {

    TEST_CASE("some routes reach a container, and some only look as if they do") {
        shell(docker_works);
        const std::string before = host_state();
        const Measured run = measured(
            "run", {"--engine=docker-privileged", "--policy=study", "--cause-time=0",
                    "--layer=no-new-privs", "--layer=pids-max", "--route=no-new-privs=daemon.json",
                    "--route=pids-max=docker.service", "--route=pids-max=docker-.scope"});
        INFO(run.view);
        CHECK(run.story("docker-privileged", "no-new-privs", "daemon.json") == "set works");
        CHECK(run.story("docker-privileged", "pids-max", "docker.service") == "1024 not-landed");
        CHECK(run.story("docker-privileged", "pids-max", "docker-.scope") == "1024 works");
        CHECK(host_state() == before);
    }

    TEST_CASE("a limit on the engine's own cgroup or slice lands, and is taken off again") {
        const Scratch scratch;
        const std::string before = host_state();
        const auto try_limit = [&](const std::string& script, const std::string& route) {
            const std::string routes = "[[route]]\nkind = 'launch'\n[[route]]\n" + route;
            return measured("run", {"--layer=pids-max", "--engine", scratch.engine(script, routes)})
                .outcomes();
        };
        {
            const Meanwhile cgroup(
                "mkdir /sys/fs/cgroup/boxes; echo 999 >/sys/fs/cgroup/boxes/pids.max",
                "rmdir /sys/fs/cgroup/boxes");
            CHECK(try_limit(R"(echo $$ >/sys/fs/cgroup/boxes/cgroup.procs && exec "$@")",
                            "kind = 'cgroup'\ncgroup = '/boxes'") == "not-landed works");
            CHECK(read_file("/sys/fs/cgroup/boxes/pids.max") == "999\n");
        }
        {
            const Meanwhile slice("systemctl start boxes.slice", "systemctl stop boxes.slice");
            CHECK(try_limit(R"(exec systemd-run --quiet --scope --slice=boxes.slice "$@")",
                            "kind = 'unit'\nunit = 'boxes.slice'") == "not-landed works");
            CHECK(read_file("/sys/fs/cgroup/boxes.slice/pids.max").value_or("max\n") == "max\n");
        }
        CHECK(host_state() == before);
    }

    TEST_CASE("a deny list that replaces Docker's profile weakens it, and works merged with it") {
        const Scratch scratch;
        const Measured run = measured(
            "run",
            {"--engine=docker", "--route=flags", "--policy",
             scratch.write("p.toml", "[seccomp]\nname = 'short'\ndeny = ['reboot', 'mincore']")});
        REQUIRE_MESSAGE(run.story("docker", "seccomp", "flags") == "short weakens, short+own works",
                        run.view);
        const Strings& freed = run.only().trials.at(0).losses.at(0).values;
        CHECK(has(freed, "io_uring_setup"));
        CHECK(has(freed, "add_key"));
    }

    TEST_CASE("a profile reaches the Sentry through containerd, and not through Docker's flag") {
        const Scratch scratch;
        const Measured run = measured(
            "run", {"--engine=gvisor", "--route=flags", "--route=containerd.service", "--policy",
                    scratch.write("p.toml", "[apparmor]\nprofile = 'stackrig-engine'")});
        CHECK(run.outcomes() == "not-landed works");
    }

    TEST_CASE("a call goes over a Unix socket, and a value of its reply is carried on") {
        const Scratch scratch;
        const Measured run =
            measured("run", {"--layer=no-new-privs", "--engine", scratch.write("e.toml", R"(
            commands.start = ["true"]
            commands.ready = {socket = "/run/docker.sock", url = "http://h/version", keep.os = "/Os"}
            commands.exec = ["env", "OS={os}", "{workload}"]
            process.comm = "sh")"),
                             "--workload=echo is $OS", "--expect-output=is linux"});
        // Layers wrap the start command alone.
        CHECK(run.outcomes() == "not-landed");
    }

    TEST_CASE("containers.conf keeps its keys, and comes back as it was") {
        const Meanwhile own("printf '# mine\\n[containers]\\nenv = [\"MARK=kept\"]\\n' "
                            ">/etc/containers/containers.conf",
                            "rm /etc/containers/containers.conf");
        const std::string before = host_state();
        const Measured run =
            measured("run", {"--engine=podman", "--layer=pids-max", "--route=containers.conf",
                             "--workload", "echo $MARK", "--expect-output=kept"});
        CHECK_MESSAGE(run.outcomes() == "works", run.view);
        CHECK(host_state() == before);
    }

    TEST_CASE("a service is measured with a request, and is stopped again if it was stopped") {
        const Meanwhile stopped("systemctl stop nginx", "systemctl start nginx");
        const std::string before = host_state();
        const Strings nginx{"--unit=nginx", "--workload=curl -fsS http://127.0.0.1/",
                            "--expect-output=nginx"};
        Strings arguments = nginx;
        append(arguments, {"--layer=seccomp", "--layer=cap-drop", "--cause-time=0"});
        const Measured run = measured("run", arguments);
        CHECK_MESSAGE(run.outcomes() == "works breaks works", run.view);
        CHECK(run.cell("nginx", "seccomp").threads.total == 1);

        arguments = nginx;
        append(arguments, {"--layer=no-new-privs", "--process=nginx"});
        CHECK(measured("run", arguments).only().trials.at(0).threads.covered == 3);
        CHECK(host_state() == before);
    }

    TEST_CASE("outside the lab nothing is edited without consent, and a dry run changes nothing") {
        const std::string before = host_state() + docker_pid();
        {
            const Meanwhile real_host("rm /etc/stackrig-lab", "touch /etc/stackrig-lab");
            const Finished refused = run_rig(edit_daemon);
            CHECK(refused.exit->code == 3);
            CHECK_CONTAINS(refused.out, "--allow-restart");
        }
        const std::string plan = join(split(run_rig({"run", "daemons", "--dry-run"}).out), " ");
        CHECK_CONTAINS(plan, R"(write /etc/docker/daemon.json: {"no-new-privileges":true})");
        CHECK_CONTAINS(plan, "--validate restart docker.service run docker run");
        CHECK_CONTAINS(plan, "docker-.scope.d/zz-stackrig.conf: [Scope] TasksMax=64");
        CHECK(host_state() + docker_pid() == before);
    }

    TEST_CASE("someone else's container keeps the rig off the daemon") {
        shell(docker_works);
        const Meanwhile other(
            "docker run -d --name theirs --network=none check /bin/busybox sleep 900",
            "docker rm -f theirs");
        const Measured run =
            measured("run", {"--engine=docker", "--layer=pids-max", "--runner=systemd"});
        CHECK(run.outcomes() == "skipped skipped skipped skipped skipped skipped");
        CHECK_CONTAINS(run.only().reason, "(theirs)");
        const Measured unit =
            measured("run", {"--unit=containerd", "--workload=true", "--layer=no-new-privs"});
        CHECK_CONTAINS(unit.only().reason, "a container or VM that the rig did not start");
        CHECK(trim(shell("docker ps --format '{{.Names}}'")) == "theirs");
    }

    TEST_CASE("a daemon.json that is empty, malformed or read-only is refused and left alone") {
        const std::vector<std::pair<std::string, std::string>> cases{
            {": >", ":1: the file is empty"},
            {R"(printf '{\n"a": 1,\n}' >)", ":3: it is not valid JSON"},
            {"echo '[]' >", ":1: it holds no object"},
            {"chmod 444 ", ":1: the file is read-only"},
            {"mount --bind -o ro " + daemon_json + " ", ":1: the file is read-only"}};
        for (const auto& each : cases) {
            const Meanwhile broken(
                fmt::format("cp -p {0} /root/kept && {1}{0}", daemon_json, each.first),
                fmt::format("umount -q {0}; mv /root/kept {0}", daemon_json));
            const std::string before = host_state();
            const Finished finished = run_rig(edit_daemon);
            CHECK(finished.exit->code == 2);
            CHECK_CONTAINS(finished.err, daemon_json + each.second);
            CHECK(host_state() == before);
        }
    }

    TEST_CASE("on a full disk the original stays in place") {
        const Meanwhile full(
            "cp -p /etc/docker/daemon.json /root/kept && mount -t tmpfs -o size=4k none "
            "/etc/docker && mv /root/kept /etc/docker/daemon.json",
            "umount /etc/docker");
        const std::string before = host_state();
        const Finished finished = run_rig(edit_daemon);
        CHECK(finished.exit->code == 3);
        CHECK_CONTAINS(finished.err, "No space left on device");
        CHECK(host_state() == before);
    }

    TEST_CASE("a key that is also a flag, and a daemon that does not come back, are rejected") {
        const Meanwhile flagged = docker_drop_in(
            "Environment=DOCKER_OPTS=--no-new-privileges=false\n"
            "ExecStartPre=/bin/sh -c '! grep -q seccomp-profile /etc/docker/daemon.json'");
        const std::string before = host_state();
        const Measured run =
            measured("run", {"--engine=docker", "--policy=study", "--layer=seccomp",
                             "--layer=no-new-privs", "--route=daemon.json"});
        CHECK(run.outcomes() == "rejected rejected");
        CHECK_CONTAINS(run.cell("docker", "seccomp").reason, "docker.service did not come back");
        CHECK_CONTAINS(run.cell("docker", "no-new-privs").reason,
                       "has the flag --no-new-privileges");
        CHECK(host_state() == before);
        shell(docker_works);
    }

    TEST_CASE(
        "if someone else edits the file meanwhile, both versions are kept and the exit is 4") {
        const Meanwhile kept("cp -p /etc/docker/daemon.json /root/kept",
                             "rm /etc/docker/daemon.json.*; mv /root/kept /etc/docker/daemon.json; "
                             "stackrig restore");
        Child rig(becoming(rig_command(edit_daemon), {}));
        await([] { return contains(read_or_empty(daemon_json), "no-new-privileges"); });
        shell("echo >>" + daemon_json);
        const auto theirs = read_file(daemon_json);
        CHECK(rig.wait(after(Seconds{300}))->code == 4);
        CHECK(read_file(daemon_json) == theirs);
        // The edit kept the runtime that the file had.
        CHECK_CONTAINS(theirs.value_or(""), "runsc");
        CHECK(shell("cat /etc/docker/daemon.json.stackrig-original-*") == read_file("/root/kept"));
        CHECK_CONTAINS(run_rig({"restore"}).err, "held back");
    }
}
} // namespace stackrig::test
