// What the tools print is recorded here. The lab's suite `applications` asks the real ones.
#include "host/mount_views.hpp"
#include "policies/containers/hardening.hpp"
#include "policies/containers/promises.hpp"
#include "policies/containers/readers.hpp"
#include "policies/yaml_editor.hpp"
#include "search/additions.hpp"
#include "tests/support/support.hpp"

#include <sched.h>

namespace stackrig::test {
namespace {

const Source shop{"/srv/shop/compose.yaml", R"(services:
  web:
    image: web:1
    cap_drop: [ALL]
    security_opt:
      - apparmor=unconfined
      - no-new-privileges:true
)"};

const Resolved shop_resolved{R"({"name": "shop", "networks": {"default": {"name": "shop_default"}},
"volumes": {"data": {"name": "live", "external": true}}, "services": {
"web": {"image": "web:1", "cap_drop": ["ALL"], "user": "www", "container_name": "web",
  "security_opt": ["apparmor=unconfined", "no-new-privileges:true"], "labels": {"proxy": "on"},
  "ports": [{"target": 80, "published": "80"}], "depends_on": {"db": {}},
  "healthcheck": {"test": ["CMD-SHELL", "echo $$A"]},
  "volumes": [{"type": "bind", "source": "/srv/shop/files", "target": "/files"}]},
"db": {"image": "db:1", "pid": "host", "environment": {"PASSWORD": "hunter22"},
  "volumes": [{"type": "volume", "source": "data", "target": "/data"}]},
"cron": {"image": "cron:1", "privileged": true}}})"};

std::string unit_that_runs(const std::string& words, const std::string& more = {}) {
    return "[X-Container]\nExec=serve 'a b'\n[Service]\n" + more +
           "ExecStart=/usr/bin/podman run --name systemd-%N --replace -d " + words +
           " web:1 serve \"a\\x20b\"\n";
}

const Hardening found{.capabilities = {{"CAP_CHOWN", "its chown"}},
                      .writable = {{"/run", "its socket"}, {"/var/lib/a", "its data"}},
                      .pids_limit = {{99, "for ten"}},
                      .seccomp = "./p.json"};

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("applications: an audit is given each limit and mount option, or a doubt") {
        const Resolved limited{R"({"name": "shop", "services": {"web": {"image": "web:1",
            "cap_drop": ["ALL"], "mem_limit": "1048576", "tmpfs": ["/t:noexec,size=5k", "/u:size=9%"],
            "ulimits": {"nproc": 5, "nofile": {"soft": 1, "hard": 7}, "core": -1},
            "volumes": [{"type": "tmpfs", "target": "/v", "tmpfs": {"size": "8192"}}]}}})"};
        const Application web = *parse_container_file(shop, limited, "web").value().application;
        CHECK(mapped(loosened(web).promised,
                     [](const OtherSetting& each) {
                         return each.promise.value + " " + each.promise.option +
                                std::to_string(each.promise.most);
                     }) == Strings{"/t noexec0", "/t:size 8", "/t nodev0", "/t nosuid0", " 0",
                                   "/u nodev0", "/u nosuid0", "RLIMIT_NOFILE 7", "RLIMIT_NPROC 5",
                                   "memory.max 1048576", "/v:size 8", " 0"});
        CHECK(cpu_promises("500m").at(0).most == 50'000);
        CHECK(cpu_promises("1.5").at(0).most == 150'000);
        CHECK(memory_promises("2M", true).at(0).most == 2'000'000);
        CHECK(memory_promises("2Mi", true).at(0).most == 2 << 20);
    }

    TEST_CASE("applications: a /dev/shm is a restriction only if it is below the default") {
        const auto loosened_with = [](const std::string& size) {
            return loosened(
                       *parse_quadlet({"web.container", ""}, unit_that_runs("--shm-size " + size))
                            .application)
                .application.document;
        };
        CHECK_FALSE(contains(loosened_with("1m"), "shm-size"));
        CHECK_CONTAINS(loosened_with("2g"), "--shm-size=2g");
    }

    TEST_CASE("applications: an audit holds the groups, unless the file adds some") {
        const auto holds_groups = [](const std::string& flags) {
            return std::ranges::any_of(
                parse_quadlet({"web.container", ""}, unit_that_runs(flags)).implied,
                [](const auto& each) { return each.promise.kind == Promise::Kind::images_groups; });
        };
        CHECK(holds_groups("--user 7"));
        CHECK_FALSE(holds_groups("--user 7 --group-add 0"));
    }

    TEST_CASE("applications: a service is what Compose prints, on the lines that the user wrote") {
        const PolicyFile file = parse_container_file(shop, shop_resolved, "web").value();
        CHECK(file.policies.at(0).origin.places == Strings{"/srv/shop/compose.yaml:7"});
        const Application& web = *file.application;
        CHECK(web.images == Strings{"web:1", "db:1"});
        CHECK(web.grants == Strings{"--security-opt=apparmor=unconfined"});
        CHECK(web.health_check == Strings{"/bin/sh", "-c", "echo $A"});
        REQUIRE(web.shared.size() == 1);
        CHECK(web.shared[0].starts_with("pid "));
        CHECK(web.without_secrets("bad password hunter22") == "bad password {PASSWORD}");
    }

    TEST_CASE("applications: a copy of a project has nothing of the live one's, and no hardening") {
        const auto web = parse_container_file(shop, shop_resolved, "web")->application;
        const auto copy_with = [&](const Strings& flags) {
            return json_of(
                parse_json(private_copy(*web, {"id", "/dir", flags}).files.at("compose.json"), "a")
                    .root);
        };
        const std::string bare = copy_with({});
        for (const char* part : {"ports", "proxy", "live", "cron", "shop_default", "cap_drop",
                                 "no-new-priv", R"("/srv/shop)"}) {
            CHECK_MESSAGE(!contains(bare, part), part);
        }
        for (const char* part : {R"("internal":true)", "/dir/host/srv/shop/files",
                                 "apparmor=unconfined", R"("user":"www")"}) {
            CHECK_CONTAINS(bare, part);
        }
        const std::string hardened =
            copy_with({"--cap-drop", "ALL", "--pids-limit=5", "--read-only"});
        for (const char* part :
             {R"("cap_drop":["ALL"])", R"("pids_limit":5)", R"("read_only":true)"}) {
            CHECK_CONTAINS(hardened, part);
        }
    }

    TEST_CASE("applications: a named volume has the owner and the device that its file gives it") {
        const Scratch scratch;
        std::ignore = scratch.write("own.volume", "[Volume]\nUser=1000\nGroup=1001\n");
        std::ignore =
            scratch.write("etc.volume", "[Volume]\nDevice=/etc\nType=none\nOptions=bind\n");
        std::ignore = scratch.write("far.volume", "[Volume]\nDevice=server:/a\nType=nfs\n");
        const auto read = [&](const std::string& flags) {
            return parse_container_file({scratch / "a.container", "[Container]\n"},
                                        {unit_that_runs(flags)}, {})
                .value();
        };
        const auto owned = private_copy(*read("-v systemd-own:/data").application, {"id", "/dir"});
        CHECK(has(owned.words, "--volume=/dir/volumes/id-systemd-own:/data"));
        CHECK(owned.volumes.at("/dir/volumes/id-systemd-own").gid == 1001);
        CHECK(read("-v systemd-etc:/host").application->shared.size() == 1);
        const auto setting_of = [&](const std::string& flags) {
            return std::get<SettingsRule>(read(flags).policies.back().rule).settings.at(0);
        };
        CHECK(setting_of("-v systemd-far:/data").kind == OtherSetting::Kind::impossible);
        CHECK(setting_of("--env-host").kind == OtherSetting::Kind::impossible);
        CHECK(setting_of("--oom-kill-disable").may_loosen);

        const Resolved bound{replace_all(
            shop_resolved.text, R"("name": "live", "external": true)",
            R"("driver_opts": {"type": "none", "o": "bind", "device": "/srv/shop/db"})")};
        const auto web = parse_container_file(shop, bound, "web")->application;
        CHECK_CONTAINS(private_copy(*web, {"id", "/dir"}).files.at("compose.json"),
                       R"("device": "/dir/host/srv/shop/db")");
        const Resolved read_only{replace_all(replace_all(bound.text, "/srv/shop/db", scratch / ""),
                                             R"("target": "/data")",
                                             R"("target": "/data", "read_only": true)")};
        CHECK(parse_container_file(shop, read_only, "web")
                  ->application->written.contains(scratch / ""));
    }

    TEST_CASE("applications: an argument is a secret, though the file spells it out") {
        Application server;
        const Strings words{"server", "start", "--key=abcdef", "two words", "/etc/server"};
        server.add_secrets_among(words, join(words, " "));
        CHECK(server.without_secrets(join(words, " ")) ==
              "server start --key={argument} {argument} /etc/server");
    }

    TEST_CASE("applications: a Quadlet is the command that the generator makes of it") {
        const Source source{"/q/web.container", "[Container]\nImage=web:1\nDropCapability=all\n"};
        const PolicyFile file = parse_quadlet(
            source,
            unit_that_runs("--cap-drop all --publish 80:80 --pidfile /live --cgroup-parent /live "
                           "-v db:/db -v /q/d:/d:Z --env A=${B} --privileged",
                           "Environment=B=hunter22\n"));
        CHECK(file.policies.at(0).origin.places == Strings{"/q/web.container:3"});
        CHECK_CONTAINS(file.policies.at(0).origin.doubt, "privileged");
        CHECK(private_copy(*file.application, {"id", "/dir"}).words ==
              Strings{"--volume=id-db:/db", "--volume=/dir/host/q/d:/d:Z", "--env=A=hunter22",
                      "--privileged", "--network=none", "--env=STACKRIG_SANDBOX=id", "--", "web:1",
                      "serve", "a b"});
        for (const std::string& unit :
             {unit_that_runs("--network container:a"), unit_that_runs("--pod a"),
              unit_that_runs("-v /q/a:/a:O,upperdir=/q/b"), unit_that_runs("--new-flag /live"),
              unit_that_runs("", "NoNewPrivileges=yes\n")}) {
            const Rule rule = parse_quadlet(source, unit).policies.at(0).rule;
            CHECK(std::get<SettingsRule>(rule).settings.at(0).kind ==
                  OtherSetting::Kind::impossible);
        }
    }

    TEST_CASE(
        "applications: a copy of a pod has its own disks and no label, and its container first") {
        const auto pod = parse_any_policy({"a.yaml", R"(apiVersion: v1
kind: Pod
metadata: {name: p, labels: {app: live}}
spec:
  containers:
    - {name: proxy, image: a, ports: [{containerPort: 1, hostPort: 1}]}
    - name: app
      image: b
      volumeMounts: [{name: d, mountPath: /d}]
      securityContext: {capabilities: {drop: [ALL], add: [KILL]}}
  volumes: [{name: d, persistentVolumeClaim: {claimName: live}}]
)"},
                                          "app")
                             .application;
        const PrivateCopy copy = private_copy(*pod, {"id", "/dir"});
        const Node spec = parse_json(copy.files.at("pod.json"), "a").root.at("spec");
        CHECK(json_of(spec.at("containers").list().at(0).at("securityContext")) ==
              R"({"capabilities":{"add":["KILL"]}})");
        CHECK(copy.volumes.contains("/dir/volumes/d"));
        CHECK_FALSE(contains(copy.files.at("pod.json"), "live"));
        CHECK_FALSE(contains(copy.files.at("pod.json"), "hostPort"));
    }

    TEST_CASE(
        "applications: a project's own files give no power over the host, wherever they are") {
        CHECK_FALSE(gives_power("/home/a/shop/data", false, "/home/a/shop"));
        CHECK_FALSE(gives_power("/opt/shop", false, "/opt/shop"));
        CHECK_FALSE(gives_power("/root/shop/data", false, "/etc/containers/systemd"));
        for (const char* path : {"/", "/home/a", "/home/a/.ssh", "/home/b", "/root/bin", "/etc"}) {
            CHECK_MESSAGE(gives_power(path, true, "/home/a"), path);
        }
        CHECK(gives_power("/etc", true, "/"));
    }

    TEST_CASE("applications: a tightened service keeps its comments, its order and its variables") {
        const Source source{"c.yaml", R"(# top
services:
  web:
    image: ${IMAGE}  # pinned
    cap_add: [SYS_ADMIN] # old
    volumes:
    - ./a:/a

  db: {image: b}
)"};
        const Application web{Origin::Form::compose, "c.yaml", "web"};
        const std::string changed = with_hardening(source, web, found);
        CHECK(changed == R"(# top
services:
  web:
    image: ${IMAGE}  # pinned
    # old
    cap_add:
      # Needed for its chown.
      - CHOWN
    volumes:
    - ./a:/a
    # Needed for its data.
    - "/var/lib/a"
    cap_drop: [ALL]
    read_only: true
    tmpfs:
      # Needed for its socket.
      - "/run:mode=1777"
    pids_limit: 99 # Needed for ten.
    security_opt:
      - no-new-privileges:true
      - "seccomp=./p.json"

  db: {image: b}
)");
        CHECK(with_hardening({"c.yaml", replace_all(source.text, "\n", "\r\n")}, web, found) ==
              replace_all(changed, "\n", "\r\n"));
        const std::string both =
            with_hardening({"c.yaml", changed}, {Origin::Form::compose, "c.yaml", "db"}, found);
        CHECK(json_of(*parse_yaml(both, "c").at(0).below({"services", "db", "cap_add"})) ==
              R"(["CHOWN"])");
    }

    TEST_CASE("applications: a tightened pod and a tightened Quadlet say what was found") {
        const Application app{Origin::Form::pod, "p.yaml", "Pod/app"};
        for (const std::string container :
             {"\n  - name: app # mine\n    image: a\n",
              "\n  - securityContext: {runAsUser: 5}\n    name: app\n", " [{name: app}]"}) {
            const std::string text = with_hardening(
                {"p.yaml", "apiVersion: v1\nkind: Pod\nspec:\n  containers:" + container}, app,
                found);
            const std::vector<Node> documents = parse_yaml(text, "p.yaml");
            const auto [own, spec] = find_pod_container(documents, "app");
            CHECK_MESSAGE(json_of(*own->below({"securityContext", "capabilities"})) ==
                              R"({"drop":["ALL"],"add":["CHOWN"]})",
                          text);
            CHECK(spec->at("volumes").list().size() == 2);
            CHECK(contains(text, "runAsUser") == contains(container, "runAsUser"));
            CHECK(contains(text, "# mine") == contains(container, "# mine"));
            CHECK_FALSE(contains(text, "stackrig"));
        }
        CHECK(with_hardening({"a.container",
                              "[Container]\nAddCapability=all\nImage=a\n\n# Mine.\n[Install]\n"},
                             {Origin::Form::quadlet, "a.container", "a"},
                             {.capabilities = found.capabilities}) ==
              "[Container]\nImage=a\nDropCapability=all\n# Needed for its "
              "chown.\nAddCapability=CAP_CHOWN\nNoNewPrivileges=true\nReadOnly=true\n\n# "
              "Mine.\n[Install]\n");
    }

    TEST_CASE("applications: a grant that is not needed leaves the file, in each of its forms") {
        const Hardening least{.has_read_only_root = false,
                              .has_no_new_privs = false,
                              .seccomp = "p.json",
                              .apparmor = "mine",
                              .grants = {{Grant::unmasked, "its mount"}, {Grant::host_pid, "ps"}}};
        const auto edited = [&](Origin::Form form, const char* name, const std::string& text,
                                const Strings& grants) {
            return with_hardening({"file", text},
                                  {.form = form, .file = "file", .name = name, .grants = grants},
                                  least);
        };
        const Strings flags{"--privileged", "--pid=host", "--ipc=host",
                            "--security-opt=seccomp:unconfined"};
        CHECK(
            json_of(parse_yaml(edited(Origin::Form::compose, "a", R"(x-all: &all {privileged: true}
services:
  a:
    <<: *all
    pid: host
    ipc: host
    security_opt: ["seccomp:unconfined", label=disable]
)",
                                      flags),
                               "c")
                        .at(0)
                        .below({"services", "a"})
                        ->at("security_opt")) ==
            R"(["label=disable","systempaths=unconfined","apparmor=mine","seccomp=p.json"])");
        CHECK(edited(Origin::Form::quadlet, "a",
                     "[Container]\nPodmanArgs=--privileged --ipc host --pid=host -m 1g\n"
                     "SeccompProfile=unconfined\n",
                     flags) == "[Container]\nPodmanArgs=--pid=host -m 1g\nDropCapability=all\n"
                               "SeccompProfile=p.json\nPodmanArgs=--security-opt=apparmor=mine\n"
                               "# Needed for its mount.\nUnmask=/proc/*\n");
        const std::string pod =
            edited(Origin::Form::pod, "Pod/a",
                   "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: a\n"
                   "    securityContext: {privileged: true}\n",
                   {pod_container + "/securityContext/privileged=true"});
        CHECK_FALSE(contains(pod, "privileged"));
        for (const char* part : {"procMount: Unmasked", "hostUsers: false", "Profile: \"p.json"}) {
            CHECK_CONTAINS(pod, part);
        }
    }

    TEST_CASE(
        "applications: additions allow what was refused, by argument, and can be read again") {
        const SeccompRule usual{.calls = {"mount", "reboot", "unshare"}};
        const Filter program = compile_filter(usual, 0);
        const SeenFilters engines_own{
            std::make_shared<const SeenFilter>(SeenFilter{program, refused_by(program)})};
        Additions additions;
        const Refusal user_ns{.program = "a", .call = "unshare", .selector = CLONE_NEWUSER};
        const Refusal mounting{.program = "a", .call = "mount", .error = EACCES};
        CHECK(additions.allow_call(user_ns, "its sandbox"));
        CHECK_FALSE(additions.allow_call(user_ns, "its sandbox"));
        CHECK(additions.allow_call(mounting, "its \"root\"\n"));
        CHECK(additions.allow_rule(mounting, "its root\n}"));
        const Scratch scratch;
        const std::string file = scratch.write("p.json", additions.seccomp_profile(engines_own));
        const Filter written =
            compile_filter(std::get<SeccompRule>(load_policies({file}).policies.at(0).rule), 0);
        const auto is_allowed = [&](const char* name, std::uint64_t flags) {
            return !is_refused(written, *first_with(host_calls(), name, &Call::name), {flags});
        };
        CHECK(is_allowed("unshare", CLONE_NEWUSER | CLONE_FS));
        CHECK_FALSE(is_allowed("unshare", CLONE_NEWUSER | CLONE_NEWNET));
        CHECK(is_allowed("mount", 0));
        CHECK_FALSE(is_allowed("reboot", 0));
        const std::string rules = additions.apparmor_profile("a b").source->text;
        CHECK_FALSE(contains(rules, "deny mount"));
        Additions again;
        again.read(file, scratch.write("p.apparmor", rules));
        CHECK(again.seccomp_profile(engines_own) == read_input(file));
        CHECK(again.apparmor_profile("a b").source->text == rules);
    }

    TEST_CASE("applications: an edit of YAML leaves a fraction a number") {
        YamlEditor editor("a: 0.9\npodPidsLimit: 1\n", "k.yaml");
        editor.set([](const std::vector<Node>& all) { return all.data(); }, "podPidsLimit", "5");
        CHECK(editor.text() == "a: 0.9\npodPidsLimit: 5\n");
    }
}
} // namespace stackrig::test
