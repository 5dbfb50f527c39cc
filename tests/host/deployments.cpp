#include "engines/engine_commands.hpp"
#include "engines/json_fields.hpp"
#include "engines/rootfs.hpp"
#include "host/process.hpp"
#include "layers/syscalls.hpp"
#include "policies/document.hpp"
#include "reports/formats.hpp"
#include "results/changes.hpp"
#include "results/json.hpp"
#include "tests/support/support.hpp"
#include <fmt/format.h>

namespace stackrig::test {
namespace {

/// runc's own config.json, with these fields set.
Measured check_config(const Strings& fields, const std::string& engine = "runc",
                      const Strings& more = {}) {
    const Scratch scratch;
    const std::string spec =
        shell("cd " + shell_quote(scratch / "") + " && runc spec && cat config.json");
    return measured("check", with({"--engine", engine, "--cause-time=0", "--policy",
                                   scratch.write("config.json", with_json_fields(spec, fields))},
                                  more));
}

/// Runs a container of runc's with these fields, and audits it as a pod with these.
Measured audit_as_pod(const Strings& fields, const std::string& container = "",
                      const std::string& spec = "") {
    const Scratch scratch;
    make_rootfs(scratch / "rootfs");
    fs::create_directories(scratch / "rootfs/mnt");
    fs::create_directory_symlink("/mnt", scratch / "rootfs/link");
    const std::string runc = "cd " + shell_quote(scratch / "") + " && runc --root state ";
    const std::string id = "audit-" + random_hex(8);
    scratch.write(
        "config.json",
        with_json_fields(
            shell(runc + "spec && cat config.json && rm config.json"),
            with({R"(/process/args=["sleep", "60"])", "/process/terminal=false"}, fields)));
    const std::string pid =
        shell(runc + "run --detach --pid-file pid " + id + " >log 2>&1 && cat pid");
    await([&] { return read_or_empty("/proc/" + pid + "/comm") == "sleep\n"; });
    const Measured run = measured(
        "inspect",
        {pid, "--policy",
         scratch.write("p.yaml",
                       fmt::format("apiVersion: v1\nkind: Pod\nspec: {{{} securityContext: "
                                   "{{appArmorProfile: {{type: Unconfined}}}}, "
                                   "containers: [{{{} name: a, image: a}}]}}",
                                   spec, container))});
    shell(runc + "delete --force " + id);
    return run;
}

/// Sandboxes of bubblewrap's, each named by its host name.
class Fleet {
public:
    Fleet() = default;
    ~Fleet() {
        while (!running_.empty()) {
            CHECK(stop(running_.begin()->first));
        }
    }
    Fleet(const Fleet&) = delete;
    Fleet& operator=(const Fleet&) = delete;

    void start(const std::string& name, const Strings& flags, const Strings& prefix = {}) {
        REQUIRE((!running_.contains(name) || stop(name)));
        Strings words = split("bwrap --die-with-parent --unshare-all --ro-bind /usr /usr --symlink "
                              "usr/lib /lib --symlink usr/lib64 /lib64 --hostname " +
                              name);
        append(words, with(flags, {"/usr/bin/sleep", "600"}));
        running_.try_emplace(name, becoming({with(prefix, words)}, {}));
        await([&] {
            return std::ranges::any_of(processes_of(name), [](const Process& each) {
                return each.read("comm") == "sleep\n";
            });
        });
    }

private:
    [[nodiscard]] std::vector<Process> processes_of(const std::string& name) const {
        return find_process_tree({.ids = {}, .ancestors = {running_.at(name).process().pid()}});
    }

    /// A sandbox outlives its bubblewrap for a moment, in which it would still be listed.
    bool stop(const std::string& name) {
        const std::vector<Process> processes = processes_of(name);
        running_.erase(running_.find(name));
        return wait_until([&] { return std::ranges::none_of(processes, &Process::alive); },
                          after(Seconds{60}));
    }

    std::map<std::string, Child> running_;
};

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a config.json is tried as it is written, and its user and root are read back") {
        const Measured run = check_config(
            {R"(/process/user={"uid": 1000, "gid": 5})", R"(/linux/resources/pids={"limit": 50})"});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK(run.cell("runc", "pids-max").trials.at(0).outcome == Outcome::works);
        const std::vector<SettingResult>& settings =
            run.cell("runc", "settings").trials.at(0).settings;
        for (const std::string key : {"user", "user (group)"}) {
            CHECK(std::ranges::find(settings, key, &SettingResult::key)->outcome == Outcome::works);
        }
    }

    TEST_CASE("what a config.json lacks is not made up from the engine's default") {
        for (const std::string field :
             {"/process/noNewPrivileges=null", "/root/readonly=false", "/linux/maskedPaths=null",
              R"(/mounts/6/options=["rw"])",
              R"(/mounts/-={"destination": "/tmp", "type": "proc", "source": "proc"})",
              R"(/linux/namespaces=[{"type": "mount"}, {"type": "pid"}, {"type": "uts"}])"}) {
            const Measured run = check_config({field});
            CHECK_MESSAGE(run.exit == 1, run.view);
            CHECK_CONTAINS(run.outcomes(), "weakens");
        }
    }

    TEST_CASE("a file that the workload misses, since its mount is left out, is a refusal") {
        const Strings workload{"--workload=read -r mtu </sys/class/net/lo/mtu; :"};
        CHECK(check_config({}, "runc", workload).exit == 0);
        const Measured run = check_config(
            {R"(/mounts/5={"destination": "/sys", "type": "tmpfs", "source": "tmpfs", "options": ["ro", "nosuid", "noexec", "nodev"]})"},
            "runc", workload);
        CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
    }

    TEST_CASE("a masked file that the workload reads is a refusal") {
        const Measured run = check_config({R"(/linux/maskedPaths/-="/proc/meminfo")"}, "runc",
                                          {"--workload=read -r total </proc/meminfo; :"});
        CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
    }

    TEST_CASE("a workload that can no longer read its cgroup degrades") {
        const Strings workload{
            "--workload=for each in /sys/fs/cgroup/pids/tasks /sys/fs/cgroup/cgroup.procs; do read "
            "-r first <$each; done 2>&-; :"};
        const Measured run =
            check_config({R"(/linux/maskedPaths/-="/sys/fs/cgroup")"}, "runc", workload);
        CHECK_MESSAGE(contains(run.outcomes(), "degrades"), run.view);
    }

    TEST_CASE("a config.json's limit on memory is tried") {
        const Strings workload{"--workload=head -c 64m /dev/zero | tail -c 64m >/dev/null"};
        const auto under = [&](const std::string& bytes) {
            return check_config(
                {fmt::format(R"(/linux/resources/memory={{"limit": {0}, "swap": {0}}})", bytes)},
                "runc", workload);
        };
        CHECK(under("500000000").exit == 0);
        CHECK_CONTAINS(under("30000000").outcomes(), "breaks");
    }

    TEST_CASE("a config.json has the /tmp that it mounts, and no other") {
        const std::string script = "--workload=echo : >/tmp/a && chmod +x /tmp/a && /tmp/a";
        const auto with_tmp = [&](const std::string& option) {
            return check_config(
                {R"(/process/user={"uid": 1000, "gid": 1000})",
                 R"(/mounts/-={"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": [")" +
                     option + R"("]})"},
                "runc", {script});
        };
        const Measured usable = with_tmp("mode=1777");
        CHECK_MESSAGE(usable.exit == 0, usable.view);
        CHECK_CONTAINS(with_tmp("noexec").outcomes(), "breaks");
        CHECK_CONTAINS(check_config({}, "runc", {script}).outcomes(), "breaks");
    }

    TEST_CASE("a config.json that lets /sys be written weakens the container") {
        const Measured run = check_config({R"(/mounts/5/options=["rw"])"});
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK_CONTAINS(run.view, "write_sys");
    }

    TEST_CASE("under gVisor, the capabilities of a container's file are asked of the guest") {
        const Measured run = check_config({}, "runsc");
        const Trial& trial = run.cell("runsc", "cap-drop").trials.at(0);
        CHECK_MESSAGE(trial.outcome == Outcome::works, run.view);
        CHECK(trial.proof == Proof::probed);
    }

    TEST_CASE("a container's file is checked only on an engine that takes it") {
        const Finished run = run_rig(
            {"check", "--engine=runc", "--policy=" SOURCE_FOLDER "/tests/data/deployment.yaml"});
        CHECK(run.exit.value().code == 2);
        CHECK_CONTAINS(run.err, "runc has no route for pods");
    }

    TEST_CASE("--engine-arg reaches the baseline and the trial, as a flag or as a field") {
        const Scratch scratch;
        fs::create_directory(scratch / "data");
        scratch.write("data/file", "mine");
        const std::string data = scratch / "data";
        for (const Strings& words :
             {Strings{"--engine=bwrap", "--engine-arg=--ro-bind", "--engine-arg", data,
                      "--engine-arg=/tmp/v"},
              {"--engine=runc", "--engine-arg=mounts=[{destination: /tmp/v, source: " + data +
                                    ", options: [bind, ro]}]"}}) {
            const Measured run =
                measured("run", with(words, {"--layer=no-new-privs", "--workload=cat /tmp/v/file",
                                             "--expect-output=mine"}));
            CHECK_MESSAGE(run.exit == 0, run.view);
        }
    }

    TEST_CASE("a field that a runtime would ignore is refused as an --engine-arg") {
        const Finished run = run_rig({"run", "--engine=runc", "--engine-arg=root.readOnly=false"});
        CHECK(run.exit.value().code == 2);
        CHECK_CONTAINS(run.err, "did you mean 'readonly'");
    }

    TEST_CASE("--concurrent runs the sandboxes at once, under one limit, and reads each back") {
        const Scratch scratch;
        const Strings check{"--engine=bwrap", "--route=launch", "--cause-time=0", "--policy",
                            scratch.write("p.toml", "pids-max.max = 12")};
        CHECK(measured("check", check).exit == 0);
        const Measured two = measured("check", with(check, {"--concurrent=2"}));
        CHECK_MESSAGE(two.exit == 0, two.view);
        CHECK(two.only().trials.at(0).launches.size() == 2);
        const Measured eight = measured("check", with(check, {"--concurrent=8"}));
        CHECK_MESSAGE(eight.outcomes() == "breaks", eight.view);
        CHECK_CONTAINS(eight.only().trials.at(0).detail, " of 8: ");
    }

    TEST_CASE("--concurrent does not pass on the one sandbox that has the layer") {
        const Scratch scratch;
        // Only the sandbox that starts first takes the flag.
        const std::string engine = scratch.write("e.toml", replace_all(R"(concurrent = true
commands.run = ["sh", "-c", 'mkdir "$0" || unset HARDEN; exec $HARDEN "$@"', "LOCK", "{workload}", "{options}"]
commands.tidy = ["rm", "-rf", "LOCK"]
process.argv0 = "sh"
route = [{kind = "flags", no-new-privs.prefix = ["env", "HARDEN=setpriv --no-new-privs"]}]
)",
                                                                       "LOCK", scratch / "lock"));
        const Strings check{"--engine", engine, "--policy",
                            scratch.write("p.toml", "[no-new-privs]")};
        CHECK(measured("check", check).exit == 0);
        const Measured run = measured("check", with(check, {"--concurrent=3"}));
        CHECK_MESSAGE(run.outcomes() == "not-landed", run.view);
    }

    TEST_CASE("a rule on arguments that an engine reads otherwise has not landed") {
        const Scratch scratch;
        const auto outcome_of = [&](const std::string& rules) {
            const std::string profile = fmt::format(
                R"({{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [{}, {{"action":
                    "SCMP_ACT_ALLOW", "names": {}}}]}})",
                rules, toml_list(filtered(mapped(host_calls(), &Call::name), [](const auto& name) {
                    return name != "personality";
                })));
            return measured("check", {"--engine=runc", "--route=oci", "--cause-time=0", "--policy",
                                      scratch.write("p.json", profile)})
                .outcomes();
        };
        const auto allow_if = [](const char* op) {
            return fmt::format(R"({{"names": ["personality"], "action": "SCMP_ACT_ALLOW", "args": [
                {{"index": 0, "value": 8, "op": "{0}"}}, {{"index": 0, "value": 9, "op": "{0}"}}]}})",
                               op);
        };
        CHECK(outcome_of(allow_if("SCMP_CMP_EQ")) == "works");
        CHECK(outcome_of(allow_if("SCMP_CMP_NE")) == "not-landed");
        CHECK(outcome_of(R"({"names": ["personality"], "action": "SCMP_ACT_ALLOW"},
                            {"names": ["personality"], "action": "SCMP_ACT_KILL",
                             "args": [{"index": 0, "value": 8, "op": "SCMP_CMP_EQ"}]})") ==
              "not-landed");
    }

    TEST_CASE("--user runs the engine as that user, with no wrapper under the layers") {
        const Scratch scratch;
        // No program could become the user under this filter, or without these capabilities.
        const Measured run = measured(
            "check",
            {"--engine=bwrap", "--user=nobody", "--route=launch", "--policy",
             scratch.write("p.toml", "seccomp.deny = ['setresuid', 'setgroups', 'add_key']"),
             "--workload=id -u", "--expect-output=65534"});
        REQUIRE_MESSAGE(run.outcomes() == "works", run.view);
        CHECK(run.only().trials.at(0).postures.at(0).posture.ids.uids.at(0) == 65534);

        const Measured plain = measured(
            "check", {"--engine", scratch.engine(R"(exec "$@")"), "--user=nobody", "--policy",
                      scratch.write("c.toml", "cap-drop.keep = []\n[user-ns]\nmap = 'root'")});
        CHECK_MESSAGE(plain.outcomes() == "works works", plain.view);
        CHECK(measured("run", {"--engine=bwrap", "--user=no-such-user"}).exit == 3);
    }

    // `inspect --all` would find the sandboxes of every other case.
    TEST_CASE("inspect --all lists each sandbox once, and fails one that comes back weaker" *
              alone) {
        const Scratch scratch;
        Fleet fleet;
        const Strings hardened{"--cap-drop", "ALL"};
        fleet.start("audit-web", hardened);
        fleet.start("audit-db", {"--share-net", "--bind", "/etc", "/etc"});
        const std::string known = scratch / "known.json";
        const Finished first = run_rig({"inspect", "--all", "--json", known});
        REQUIRE_MESSAGE(first.ok(), first.complaint());
        for (const std::string name : {"bwrap audit-web ", "bwrap audit-db "}) {
            CHECK_CONTAINS(first.out, name);
            CHECK(first.out.find(name) == first.out.rfind(name));
        }
        CHECK_CONTAINS(first.out,
                       "! shares the host's namespaces: net\n  ! mounts the host's /etc");

        const Strings again{"--all", "--expect", known};
        fleet.start("audit-web", hardened);
        CHECK(measured("inspect", again).exit == 0);
        fleet.start("audit-web", {"--cap-drop", "CAP_KILL"});
        const Measured weaker = measured("inspect", again);
        CHECK(weaker.exit == 1);
        CHECK_CONTAINS(weaker.view, "FAILED: 1 of ");
        CHECK(weaker.results.regressions.at(0).engine == "bwrap audit-web");
    }

    TEST_CASE("an audit's reports agree with its exit code, for a pod's file and for a volume" *
              alone) {
        const Scratch scratch;
        Fleet fleet;
        // Only a rootless engine may go without rules for devices.
        const Strings rootless = split("setpriv --reuid=4321 --regid=4321 --clear-groups");
        fleet.start("audit-web", split("--cap-drop ALL --ro-bind /var/tmp /data"), rootless);
        const Results all = measured("inspect", {"--all"}).results;
        const auto& found = all.hosts.at(0).engines;
        const auto web = std::ranges::find(found, "bwrap audit-web", &EngineRecord::name);
        REQUIRE(web != found.end());
        const auto as_pod = [&](const std::string& field) {
            const std::string pod = replace_all(R"(apiVersion: v1
kind: Pod
spec:
  FIELD
  volumes: [{name: u, hostPath: {path: /usr}}, {name: d, hostPath: {path: /var/tmp}}]
  containers:
  - name: a
    image: a
    securityContext: {allowPrivilegeEscalation: false}
    volumeMounts: [{name: u, mountPath: /usr}, {name: d, mountPath: /data}])",
                                                "FIELD", field);
            return measured("inspect", {std::to_string(web->running.value().pid), "--policy",
                                        scratch.write("p.yaml", pod)});
        };
        const Measured passed = as_pod("hostname: a");
        CHECK_MESSAGE(passed.exit == 0, passed.view);
        CHECK_FALSE(contains(junit_view(passed.results), "<error"));
        CHECK(as_pod("runtimeClassName: gvisor").exit == 3);
        const Measured failed = as_pod("securityContext: {runAsUser: 7}");
        CHECK(failed.exit == 1);
        CHECK_CONTAINS(junit_view(failed.results), "<failure");
        CHECK_CONTAINS(sarif_view(failed.results), R"("level": "error")");
        CHECK_CONTAINS(html_view(failed.results), "<strong>FAILED: 1 of 1");

        const Strings again{"--all", "--expect", scratch.write("known.json", to_json_text(all))};
        fleet.start("audit-web", split("--cap-drop ALL --bind /var/tmp /data"), rootless);
        const Measured weaker = measured("inspect", again);
        CHECK(weaker.exit == 1);
        CHECK_CONTAINS(weaker.view, "no longer has a read-only mount or a mask on /var/tmp");
    }

    TEST_CASE("an audit holds a container to each of its engine's defaults that its file leaves") {
        const auto fault_of = [](const Measured& run) {
            return run.exit == 0 ? "none" : join(split(run.view), " ");
        };
        CHECK(fault_of(audit_as_pod({})) == "none");
        const Strings one_mask{R"(/linux/maskedPaths=["/sys/firmware"])"};
        CHECK_CONTAINS(fault_of(audit_as_pod(one_mask)), "/proc/timer_list");
        CHECK(fault_of(audit_as_pod(one_mask, "securityContext: {procMount: Unmasked},")) ==
              "none");
        CHECK(audit_as_pod(one_mask, "securityContext: {procMount: Default},").exit == 1);
        CHECK_CONTAINS(fault_of(audit_as_pod({R"(/linux/readonlyPaths=["/proc/sys"])"})),
                       "/proc/irq");
        const Strings kvm{R"(/linux/resources/devices/-={"allow": true, "type": "c", "major": 10,
                                                         "minor": 232, "access": "rw"})"};
        CHECK_CONTAINS(fault_of(audit_as_pod(kvm)), "c 10:232 rw");
        const std::string plug_in = "resources: {limits: {example.com/kvm: 1}},";
        CHECK(audit_as_pod(kvm, plug_in).exit == 3);
        CHECK(fault_of(audit_as_pod({}, plug_in)) == "none");
        const std::string ids = R"(=[{"containerID": 0, "hostID": 0, "size": 65536}])";
        CHECK_CONTAINS(fault_of(audit_as_pod(
                           with(kvm, {R"(/linux/namespaces/-={"type": "user"})",
                                      "/linux/uidMappings" + ids, "/linux/gidMappings" + ids}))),
                       "c 10:232 rw");
        CHECK_CONTAINS(fault_of(audit_as_pod({}, "volumeMounts: [{name: v, mountPath: /none}],",
                                             "volumes: [{name: v, emptyDir: {}}],")),
                       "no mount at /none");
    }

    TEST_CASE("an audit holds a mount to the file's own source and option") {
        const auto view_with = [](const Strings& mounts) {
            const Strings fields = mapped(mounts, [](const std::string& mount) {
                const Strings parts = split(mount);
                return fmt::format(
                    R"(/mounts/-={{"source": "{}", "destination": "{}", "options": ["rbind", "{}"]}})",
                    parts[0], parts[1], parts[2]);
            });
            const Measured run =
                audit_as_pod(fields, "volumeMounts: [{name: v, mountPath: /link, readOnly: true}],",
                             "volumes: [{name: v, hostPath: {path: /etc}}],");
            return join(split(run.view), " ");
        };
        CHECK_CONTAINS(view_with({"/etc /mnt ro"}), " PASSED");
        CHECK_CONTAINS(view_with({}), "no mount at /link");
        CHECK_CONTAINS(view_with({"/etc /mnt rw"}), "/link mounted without ro");
        CHECK_CONTAINS(view_with({"/root /mnt ro"}), "a mount of the host's /root");
        CHECK_CONTAINS(view_with({"/var/tmp /mnt ro"}), "a mount of the host's /var/tmp");
        CHECK_CONTAINS(view_with({"/etc /mnt ro", "/etc /tmp/too rw"}), "the host's /etc");
        CHECK_CONTAINS(view_with({"/etc /mnt ro", "/sys/fs/cgroup /sys/fs/cgroup rw"}),
                       "no guard on /sys/fs/cgroup");
    }

    TEST_CASE("inspect --all finds a container that has no engine file and no PID namespace" *
              alone) {
        const Scratch scratch;
        shell("cd " + shell_quote(scratch / "") + " && cp $(command -v busybox) sleep");
        const Child child(
            becoming({{"unshare", "--mount", "--root", scratch / "", "/sleep", "600"}}, {}));
        await([&] { return child.process().read("comm") == "sleep\n"; });
        const Measured run =
            measured("inspect", {"--all", "--policy", scratch.write("p.toml", "[no-new-privs]")});
        CHECK_MESSAGE(run.exit == 1, run.view);
        CHECK_CONTAINS(run.view, fmt::format("other PID {} ", child.process().pid()));
    }

    TEST_CASE("inspect --policy fails a process that lacks a layer, and passes no unread filter") {
        const Scratch scratch;
        const Child child(becoming({split("setpriv --no-new-privs sleep 600")}, {}));
        await([&] { return child.process().read("comm") == "sleep\n"; });
        const auto exit_under = [&](const char* policy) {
            return measured("inspect",
                            {std::to_string(child.process().pid()), "--policy",
                             scratch.write("p.conf", std::string("[Service]\n") + policy)})
                .exit;
        };
        CHECK(exit_under("NoNewPrivileges=yes") == 0);
        CHECK(exit_under("NoNewPrivileges=yes\nSystemCallFilter=~@mount") == 1);
        CHECK(exit_under("NoNewPrivileges=yes\nProtectSystem=strict") == 3);

        const auto exit_as_pod = [&](const std::string& field) {
            return measured(
                       "inspect",
                       {std::to_string(child.process().pid()), "--policy",
                        scratch.write("p.yaml", "apiVersion: v1\nkind: Pod\nspec: {" + field +
                                                    ", containers: [{name: a, securityContext: "
                                                    "{allowPrivilegeEscalation: false}}]}")})
                .exit;
        };
        // A pod that names no namespace of the host's has none.
        CHECK(exit_as_pod("hostname: a") == 1);
        CHECK(exit_as_pod("hostPID: false") == 1);
    }
}
} // namespace stackrig::test
