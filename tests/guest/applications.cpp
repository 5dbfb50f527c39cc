// Compose files and Quadlets, with their real tools and images of Debian's programs.
#include "layers/capabilities.hpp"
#include "policies/containers/container_policy.hpp"
#include "results/json.hpp"
#include "tests/support/support.hpp"

#include <sys/socket.h>
#include <sys/un.h>

namespace stackrig::test {
namespace {

void make_images(const std::string& engine, const std::string& names) {
    shell(SOURCE_FOLDER "/tests/application_image.sh " + engine + " " + names);
}

Strings layers_read_from(const std::string& file) {
    return mapped(load_policies({file}).policies,
                  [](const Policy& each) { return name_of(each.layer()); });
}

const std::string cache_service = R"(services:
  cache:
    image: localhost/redis:1
    volumes: [data:/data]
    healthcheck: {test: [CMD, redis-cli, ping]}
)";

/// Two services that run, with a volume, a port and a mount.
class LiveProject {
public:
    LiveProject() {
        make_images("docker", "redis nginx");
        shell(in_project() + "docker compose up -d && until curl -fs 127.0.0.1:8088; do sleep 1; "
                             "done && rmdir cache/scgi");
        before_ = state();
    }
    ~LiveProject() { run({{"sh", "-c", in_project() + "docker compose down --volumes"}}); }
    LiveProject(const LiveProject&) = delete;
    LiveProject& operator=(const LiveProject&) = delete;

    [[nodiscard]] bool is_as_it_was() const { return state() == before_; }

    /// Kills the rig once it has a copy running.
    void kill_and_restore(const Strings& words) const {
        shell(shell_line(rig_command(with(words, {"--policy", file})).words) +
              " & until docker ps --format '{{.Names}}' | grep -qx 'stackrig-[^-]*-[^-]*'; do "
              "sleep 1; done; kill -KILL $!");
        CHECK(run_rig({"restore"}).ok());
        CHECK(is_as_it_was());
    }

    Scratch scratch;
    std::string file =
        scratch.write("compose.yaml", cache_service + R"(    environment: {PASSWORD: hunter2hunter2}
  web:
    image: localhost/nginx:1
    container_name: web
    depends_on: {cache: {condition: service_started}}
    ports: ["127.0.0.1:8088:80"]
    volumes: [./cache:/var/cache/nginx]
    healthcheck: {test: [CMD, wget, -qO-, 127.0.0.1]}
    security_opt: ["no-new-privileges:true"]
volumes: {data: {}}
)");

private:
    [[nodiscard]] std::string in_project() const { return "cd " + scratch / "" + " && "; }
    [[nodiscard]] std::string state() const {
        return shell(in_project() +
                     R"(docker inspect --format '{{.Name}} {{.State.StartedAt}}' $(docker ps -aq)
            docker volume ls -q; docker network ls -q; ls -lR --full-time cache; curl -fs 127.0.0.1:8088)");
    }

    std::string before_;
};

} // namespace

TEST_SUITE("applications") {

    TEST_CASE("[short] a file means what its own tool says") {
        const Scratch scratch;
        scratch.write(".env", "DROP=ALL\n");
        scratch.write("compose.override.yml", "services: {web: {privileged: true}}");
        const Policy dropped =
            load_policies({scratch.write("compose.yaml",
                                         "services: {web: {image: a, cap_drop: ['${DROP}']}}")})
                .policies.at(0);
        CHECK(std::get<CapDropRule>(dropped.rule).dropped == all_capabilities());
        CHECK_CONTAINS(dropped.origin.doubt, "privileged");
        CHECK(layers_read_from(scratch.write(
                  "job.yaml", "services: {job: {image: a, pids_limit: 5, profiles: [manual]}}")) ==
              Strings{"pids-max"});
        CHECK(layers_read_from(scratch.write(
                  "a.container", "[Container]\nImage=a\nPidsLimit=5\nNoNewPrivileges='true'\n")) ==
              Strings{"pids-max", "settings"});
    }

    TEST_CASE("no line of a Quadlet's that loosens its container is passed over") {
        const Scratch scratch;
        const auto exit_with = [&](const std::string& lines) {
            return measured("check",
                            {"--fields-only", "--cause-time=0", "--policy",
                             scratch.write("a.container",
                                           "[Container]\nImage=a\nPidsLimit=99\n" + lines)})
                .exit;
        };
        const Fd listener(socket(AF_UNIX, SOCK_STREAM, 0));
        sockaddr_un address{AF_UNIX, {}};
        (scratch / "control").copy(address.sun_path, sizeof address.sun_path - 1);
        REQUIRE(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
        CHECK(exit_with("Volume=" + scratch / "" + ":/run/host:ro") == 1);
        CHECK(exit_with("PodmanArgs=$MORE\n[Service]\nEnvironment='MORE=-t --cap-add=BPF'") == 1);
        CHECK(exit_with("Mount=type=glob,src=" + scratch / "*") == 3);
        CHECK(exit_with("ReadOnly=true # why") == 3);
        CHECK(exit_with("[Service]\nEnvironment=CONTAINERS_CONF=/a") == 3);
        CHECK(exit_with("[Service]\nExecStartPost=podman update --pids-limit=-1 a") == 3);
        CHECK(exit_with("ReadOnly=Yes\nExec=a $B\n[Service]\nEnvironment='B=c d'") == 0);
    }

    TEST_CASE("a Quadlet is judged with what its pod hands on") {
        const Scratch scratch;
        const std::string file =
            scratch.write("a.container", "[Container]\nImage=a\nPod=a.pod\nPidsLimit=99\n");
        const auto exit_with = [&](const std::string& line) {
            scratch.write("a.pod", "[Pod]\n" + line);
            return measured("check", {"--fields-only", "--cause-time=0", "--policy", file}).exit;
        };
        CHECK(exit_with("Network=host") == 1);
        CHECK(exit_with("PodmanArgs=--share=pid") == 3);
        CHECK(exit_with("PublishPort=80:80") == 0);
    }

    TEST_CASE("a file as people save it reads as the clean one, and a fragment as its rules") {
        const Scratch scratch;
        for (const std::string name : {"compose.yaml", "web.container"}) {
            const std::string clean = read_input(SOURCE_FOLDER "/tests/data/" + name);
            CHECK(layers_read_from(scratch.write(name, replace_all(clean, "\n", " \r\n"))) ==
                  layers_read_from(SOURCE_FOLDER "/tests/data/" + name));
        }
        CHECK(layers_read_from(
                  scratch.write("f.yaml", compose_fragment({NoNewPrivsRule{}, PidsMaxRule{5}})))
                  .size() == 2);
        CHECK_CONTAINS(refusal([&] {
                           layers_read_from(scratch.write(
                               "b.yaml", "services: {a: {image: a, cap_dorp: [ALL]}}"));
                       }),
                       "cap_dorp");
    }

    TEST_CASE("Redis fails a check with too few capabilities for its second start") {
        make_images("podman", "redis");
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--cause-time=0", "--policy",
             scratch.write(
                 "cache.container",
                 "[Container]\nImage=localhost/redis:1\nVolume=data:/data\nHealthCmd=redis-cli "
                 "ping\nDropCapability=all\nAddCapability=SETUID SETGID\n")});
        CHECK_MESSAGE(run.outcomes() == "breaks", run.view);
        CHECK_CONTAINS(run.only().trials.at(0).detail, "over its old state");
    }

    TEST_CASE("a server that dies soon after it is healthy fails") {
        make_images("podman", "nginx");
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--cause-time=0", "--policy",
             scratch.write("late.container",
                           "[Container]\nImage=localhost/nginx:1\nHealthCmd=id\nReadOnly=true\n"
                           "Exec=sh -c 'trap exit QUIT; sleep 3; : >/state; sleep 600 & wait'\n")});
        CHECK_MESSAGE(run.outcomes() == "breaks", run.view);
    }

    TEST_CASE("work that only the file's user, ID map or mount's option denies degrades it") {
        make_images("podman", "nginx");
        const Scratch scratch;
        const auto under = [&](const std::string& lines, const std::string& script) {
            return measured(
                "check",
                {"--cause-time=0", "--policy",
                 scratch.write("a.container",
                               "[Container]\nImage=localhost/nginx:1\nNoNewPrivileges=true\n" +
                                   lines + "\nExec=sh -c '" + script + "; exit 0' \"\"\n")});
        };
        fs::create_directory(scratch / "data");
        const std::string volume = "Volume=" + scratch / "data" + ":/srv";
        for (const std::string& lines :
             {std::string("User=999"), volume + ":ro", volume + "\nUIDMap=0:100000:65536"}) {
            CHECK_MESSAGE(contains(under(lines, "echo >/srv/state").outcomes(), "degrades"), lines);
        }
        CHECK(contains(under("Tmpfs=/srv:noexec", "cat /bin/id >/srv/id; chmod +x /srv/id; /srv/id")
                           .outcomes(),
                       "degrades"));
        CHECK(contains(
            under("PodmanArgs=--memory=24m",
                  "(a=1; for n in . . . . . . . . . . . . .; do a=$${a}$${a}$${a}$${a}; done)")
                .outcomes(),
            "degrades"));
        CHECK(under("User=999\n" + volume + ":ro", "echo >/tmp/state").exit == 0);
    }

    TEST_CASE("work that a Compose service's tmpfs or read-only volume denies degrades it") {
        make_images("docker", "nginx");
        const Scratch scratch;
        const auto under = [&](const std::string& field) {
            return measured(
                "check", {"--cause-time=0", "--policy", scratch.write("compose.yaml", R"(services:
  job:
    image: localhost/nginx:1
    security_opt: [no-new-privileges]
    command: [sh, -c, "cat /bin/id >/srv/id; chmod +x /srv/id; /srv/id; exit 0"]
    )" + field)});
        };
        CHECK(contains(under("tmpfs: [/srv]").outcomes(), "degrades"));
        CHECK(contains(under("volumes: ['.:/srv:ro']").outcomes(), "degrades"));
        CHECK(under("tmpfs: ['/srv:exec']").exit == 0);
    }

    TEST_CASE(
        "bubblewrap comes off privileged with a few calls and rules, and works under Compose") {
        make_images("docker", "bwrap");
        const Scratch scratch;
        const std::string service =
            "services:\n  nest:\n    image: localhost/bwrap:1\n    user: '999'\n";
        const Measured run = measured(
            "tighten", {"--out", scratch / "out", "--policy",
                        scratch.write("compose.yaml", service + "    privileged: true\n")});
        REQUIRE_MESSAGE(run.exit == 0, run.view);
        MESSAGE(run.view);
        const std::string file = read_input(scratch / "out/compose.yaml");
        for (const char* grant :
             {"privileged", "cap_add", "seccomp=unconfined", "apparmor=unconfined"}) {
            CHECK_MESSAGE(!contains(file, grant), file);
        }
        const std::string said = join(split(run.view), " ");
        CHECK_CONTAINS(said, "clone, mount, pivot_root, umount2, unshare(CLONE_NEWUSER) ");
        CHECK_CONTAINS(said, "default, and mount, pivot_root, userns ");
        CHECK_CONTAINS(said, "unprivileged_userns_clone");
        const Measured again =
            measured("tighten", {"--out", scratch / "again", "--extend", scratch / "out",
                                 "--policy", scratch / "out/compose.yaml"});
        REQUIRE_MESSAGE(again.exit == 0, again.view);
        CHECK(read_input(scratch / "again/nest-seccomp.json") ==
              read_input(scratch / "out/nest-seccomp.json"));
        CHECK_CONTAINS(
            shell("cd " + scratch / "out" + R"( && apparmor_parser --replace nest.apparmor &&
            docker compose up --exit-code-from nest; docker compose down; apparmor_parser --remove nest.apparmor)"),
            "uid=999");
    }

    TEST_CASE("check names all that bubblewrap lacks at Docker's defaults") {
        make_images("docker", "bwrap");
        const Scratch scratch;
        const Measured run = measured(
            "check", {"--policy",
                      scratch.write("compose.yaml",
                                    "services: {nest: {image: localhost/bwrap:1, user: '999'}}")});
        CHECK(run.exit == 3);
        for (const char* lack :
             {"the syscalls clone, mount", "the AppArmor rules mount", "unmasked paths"}) {
            CHECK_CONTAINS(join(split(run.view), " "), lack);
        }
    }

    TEST_CASE("a sandbox inside that would fall back to no isolation keeps what it needs") {
        make_images("docker", "bwrap");
        const Scratch scratch;
        // It asks /proc, so no call of its own is refused where it falls back.
        const std::string service = R"(services:
  nest:
    image: localhost/bwrap:1
    user: '999'
    command: [sh, -c, 'read -r label </proc/self/attr/current; case $$label in docker*) exec id;; esac; exec bwrap --unshare-user --unshare-net --bind / / id']
    privileged: true
)";
        const Measured run = measured("tighten", {"--out", scratch / "out", "--policy",
                                                  scratch.write("compose.yaml", service)});
        REQUIRE_MESSAGE(run.exit == 0, run.view);
        CHECK_CONTAINS(read_input(scratch / "out/compose.yaml"), "apparmor=");
        CHECK_CONTAINS(read_input(scratch / "out/nest-seccomp.json"), "Needed for bwrap's clone");
    }

    TEST_CASE("a sandbox inside that would bind /proc in place of its own keeps what it needs") {
        make_images("podman", "bwrap");
        const Scratch scratch;
        const std::string job = scratch.write("job", R"(#!/bin/sh
proc='--proc /proc'
! grep -q ' /proc/' /proc/mounts || proc='--ro-bind /proc /proc'
exec bwrap --unshare-all --ro-bind / / $proc id)",
                                              0755);
        const Measured run = measured(
            "tighten",
            {"--allow-restart", "--out", scratch / "out", "--policy",
             scratch.write("a.container", "[Container]\nImage=localhost/bwrap:1\nUser=999\n"
                                          "PodmanArgs=--privileged\nExec=/job\nVolume=" +
                                              job + ":/job:ro\n")});
        REQUIRE_MESSAGE(run.exit == 0, run.view);
        CHECK_CONTAINS(read_input(scratch / "out/a.container"), "Unmask=");
    }

    TEST_CASE("an audit sees what a container has come to share with another, or has lost") {
        make_images("podman", "nginx");
        const Scratch scratch;
        const auto start = [](const std::string& flags) {
            return trim(shell("podman inspect -f '{{.State.Pid}}' $(podman run -d --replace "
                              "--stop-timeout=0 --network=none " +
                              flags + " localhost/nginx:1 sleep 600)"));
        };
        const auto exit_with = [&](const std::string& flags, const Strings& words) {
            return run_rig(with({"inspect", "--filters", start("--name=audited " + flags)}, words))
                .exit->code;
        };
        start("--name=neighbour -v /data");
        const Strings expect{"--expect", scratch / "known.json"};
        CHECK(exit_with("--shm-size=1m", {"--json", scratch / "known.json"}) == 0);
        CHECK(exit_with("--shm-size=1m --read-only -v /data", expect) == 0);
        CHECK(exit_with("--shm-size=1m --pid=container:neighbour", expect) == 1);
        CHECK(exit_with("--shm-size=1m --volumes-from=neighbour", expect) == 1);
        CHECK(exit_with("--shm-size=2m", expect) == 1);
        start("--name=audited --shm-size=1m --user=7");
        const Strings all{"inspect", "--filters", "--all"};
        REQUIRE(run_rig(with(all, {"--json", scratch / "all.json"})).ok());
        for (const auto& [visit, exit] : {std::pair{"--user=0 audited sleep 6", 0},
                                          {"--privileged audited sleep 9", 1},
                                          {"--user=0 audited sleep 600", 1}}) {
            await([] { return !run({{"pgrep", "-fx", "sleep 9"}}).ok(); });
            shell(std::string("podman exec -d ") + visit);
            CHECK(run_rig(with(all, {"--expect", scratch / "all.json"})).exit->code == exit);
        }
        const Strings policy{
            "--policy",
            scratch.write("a.container", "[Container]\nImage=a\nPidsLimit=9999\nVolume=" +
                                             scratch / "" + ":/srv:ro\nVolume=a:/a")};
        CHECK(exit_with("-v " + scratch / "" + ":/srv:ro -v a:/a", policy) == 0);
        CHECK(exit_with("-v " + scratch / "" + ":/srv:ro -v b:/a", policy) == 1);
        CHECK(exit_with("-v " + scratch / "" + ":/srv:ro -v a:/a --group-add=6", policy) == 1);
        CHECK(exit_with("-v " + scratch / "" + ":/srv -v a:/a", policy) == 1);
        const Strings limits{"--policy", scratch.write("b.container",
                                                       "[Container]\nImage=a\nPidsLimit=9999\n"
                                                       "Tmpfs=/t:noexec,size=1m\nUlimit=nproc=500\n"
                                                       "PodmanArgs=--memory=64m")};
        const std::string kept = "--tmpfs=/t:noexec,size=1m --ulimit=nproc=500 --memory=64m";
        CHECK(exit_with(kept, limits) == 0);
        for (const std::string grant :
             {" --security-opt=seccomp=unconfined", " --cap-add=SYS_MODULE",
              " --security-opt=unmask=ALL", " -v /etc:/hostetc"}) {
            CHECK_MESSAGE(exit_with(kept + grant, limits) == 1, grant);
        }
        for (const auto& [own, looser] :
             {std::pair{"noexec", "exec"}, {"=1m", "=2m"}, {"=500", "=501"}, {"=64m", "=1g"}}) {
            const std::string flags = replace_all(kept, own, looser);
            CHECK_MESSAGE(exit_with(flags, limits) == 1, flags);
        }
        shell("podman rm -fv audited neighbour");
    }

    TEST_CASE("tighten stops at a capability that it cannot take out of the file") {
        make_images("podman", "redis");
        const Scratch scratch;
        const Finished run =
            run_rig({"tighten", "--out", scratch / "out", "--policy",
                     scratch.write("a.container",
                                   "[Container]\nImage=localhost/redis:1\nHealthCmd=redis-cli "
                                   "ping\nPodmanArgs=--cap-add=FOWNER\n")});
        CHECK_CONTAINS(run.err, "adds CAP_FOWNER");
    }

    TEST_CASE("tighten gives Redis its least capabilities, in a file that works under Compose") {
        make_images("docker", "redis");
        const Scratch scratch;
        const Measured run = measured(
            "tighten", {"--out", scratch / "out", "--policy",
                        scratch.write("compose.yaml", cache_service + "volumes: {data: {}}\n")});
        REQUIRE_MESSAGE(run.exit == 0, run.view);
        const Node service = *parse_yaml(read_input(scratch / "out/compose.yaml"), "a")
                                  .at(0)
                                  .below({"services", "cache"});
        CHECK(service.at("cap_add").strings() == Strings{"DAC_READ_SEARCH", "SETGID", "SETUID"});
        CHECK_CONTAINS(shell("cd " + scratch / "out" +
                             R"( && docker compose up -d && sleep 5 && docker compose restart &&
            sleep 5 && docker compose exec cache redis-cli ping; docker compose down --volumes)"),
                       "PONG");
    }

    TEST_CASE("a check leaves a live copy of a project as it was, and so does one that is killed") {
        const LiveProject live;
        const Measured run = measured("check", {"--policy", live.file});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK_FALSE(contains(to_json_text(run.results), "hunter2"));
        CHECK(live.is_as_it_was());
        live.kill_and_restore({"check"});
    }

    TEST_CASE("tighten leaves a live copy of a project as it was, even when it is killed") {
        const LiveProject live;
        const Strings flags{"--container=web", "--out", live.scratch / "out"};
        live.kill_and_restore(with({"tighten"}, flags));
        const Measured run = measured("tighten", with(flags, {"--policy", live.file}));
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK_FALSE(contains(to_json_text(run.results) + run.view, "hunter2"));
        CHECK(live.is_as_it_was());
    }
}
} // namespace stackrig::test
