#include "tests/support/exposure.hpp"

#include "engines/engine_commands.hpp"
#include "engines/rootfs.hpp"
#include "results/changes.hpp"
#include "results/json.hpp"

#include <algorithm>

namespace stackrig::test {
namespace {

/// The probes in which the two sides of an engine differ.
std::string sides_differ_in(const Measured& run) {
    Strings names;
    for (const Exposure& each : exposure_of(run)) {
        const std::string inside = answer_of(run, Side::sandbox, each.probe);
        const std::string copied = answer_of(run, Side::engine, each.probe);
        if (each.from == Side::engine && inside != copied) {
            names.push_back(fmt::format("{}: {}, and copied {}", each.probe, inside, copied));
        }
    }
    return join(names, "; ");
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("exposure: a check says what its stack closes, leaves open and takes from the code") {
        const Scratch scratch;
        const std::string before = host_state();
        const Measured run = measured("check", {"--engine=runc", "--route=oci", "--accept=epoll",
                                                "--policy", scratch.write("p.toml", R"(
                seccomp = {deny = ['add_key', 'unshare', 'epoll_create1', 'epoll_create'], action = 'kill'}
                cap-drop.drop = ['kill'])")});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK(answer_of(run, Side::sandbox, "keyctl_add_key") == "open -> closed by seccomp");
        CHECK(answer_of(run, Side::sandbox, "epoll") == "open -> closed by seccomp");
        CHECK(answer_of(run, Side::sandbox, "unprivileged_userns_clone") == "open -> open");
        CHECK(answer_of(run, Side::sandbox, "bpf") == "closed -> closed");
        CHECK(answer_of(run, Side::sandbox, "executable_memory") == "open -> open");
        const std::string view = join(split(run.view), " ");
        for (const char* part : {"closed keyctl_add_key (by seccomp): Puts chosen bytes",
                                 "capabilities (1): KILL", "syscalls (4): add_key, unshare",
                                 "still open", "no longer works functions (by seccomp): epoll",
                                 "the work of unshare can still be done with clone, clone3"}) {
            CHECK_CONTAINS(view, part);
        }
        CHECK(host_state() == before);
    }

    TEST_CASE("exposure: a stand-in answers as the probe does in the same container") {
        const Scratch scratch;
        const std::string policy = scratch.write("p.toml", "seccomp.deny = ['add_key', 'ptrace']");
        for (const std::string name : {"runc", "bwrap"}) {
            // The two sides are kept apart unless the engine process is the container's first.
            const std::string engine = scratch.write(
                name + ".toml",
                replace_all(read_input(SOURCE_FOLDER "/engines/shipped/" + name + ".toml"),
                            "init = true", "comm = 'sh'"));
            const Measured run =
                measured("probe", {"--engine", engine, "--route=launch", "--policy", policy});
            CHECK_MESSAGE(sides_differ_in(run) == "", name);
            CHECK(answer_of(run, Side::engine, "ptrace_traceme") == "open -> closed by seccomp");
            CHECK(probes_that_are(Answer::unknown, ProbeKind::function, Side::engine, run).empty());
        }
    }

    TEST_CASE(
        "exposure: a stand-in answers for a container whose stack lets the probe do nothing") {
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--engine=runc", "--route=oci", "--accept=prlimit64", "--policy",
             scratch.write("p.toml", "seccomp = {deny = ['prlimit64', 'prctl', 'add_key']}")});
        INFO(run.view);
        CHECK(run.exit == 0);
        CHECK(answer_of(run, Side::sandbox, "keyctl_add_key") == "open -> closed by seccomp");
        CHECK(answer_of(run, Side::sandbox, "bpf") == "closed -> closed");
    }

    TEST_CASE("exposure: gVisor's guest and its Sentry have answers of their own") {
        const Measured run = measured("probe", {"--engine=runsc"});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK(answer_of(run, Side::sandbox, "unprivileged_userns_clone") == "open");
        CHECK(answer_of(run, Side::engine, "unprivileged_userns_clone") == "closed");
        CHECK(answer_of(run, Side::sandbox, "kernel-version") == "closed");
        CHECK(answer_of(run, Side::sandbox, "meminfo-total") == "open");
        CHECK(answer_of(run, Side::engine, "password_hashes") == "absent");
    }

    TEST_CASE("exposure: the probe gets into a user's root, and leaves its files as they were") {
        const Scratch scratch;
        const std::string root = scratch / "root";
        make_rootfs(root);
        shell(fmt::format("touch {0}/dev/null && cd {0}/bin && find . -type l -delete && "
                          "for a in sh base64 chmod rm; do ln -s busybox $a; done",
                          root));
        const std::string listing = "find " + root + " -mindepth 1 -printf '%p %s %m %T@\\n'";
        const std::string before = shell(listing);
        const Measured run = measured("probe", {"--engine=bwrap", "--rootfs", root});
        CHECK(run.results.hosts.at(0).engines.at(0).probe_gaps.empty());
        CHECK(answer_of(run, Side::sandbox, "mount_tmpfs") == "open");
        CHECK(shell(listing) == before);

        // It has nowhere to put a file.
        const Measured shut_out = measured(
            "probe", {"--engine", scratch.engine("exec bwrap --ro-bind " + root +
                                                 R"( / --dev-bind /dev/null /dev/null "$@")")});
        CHECK(shut_out.exit == 0);
        CHECK(probes_that_are(Answer::unknown, ProbeKind::primitive, Side::sandbox, shut_out)
                  .size() == 14);
        CHECK_CONTAINS(join(split(shut_out.view), " "), "could not run inside the sandbox");
    }

    TEST_CASE(
        "exposure: a loss is seen in an engine that runs the workload and refuses the probe") {
        const Scratch scratch;
        const std::string engine = scratch.engine(
            R"(case "$*" in *"echo hello"*) ;; *) exit 1 ;; esac
            exec unshare --mount --propagation=unchanged sh -c 'busybox mount --make-rprivate / &&
                busybox mount -t tmpfs none /dev/net; exec "$@"' sh "$@")",
            "[[route]]\nkind = 'launch'");
        const Measured run =
            measured("check", {"--engine", engine, "--policy",
                               scratch.write("p.toml", "seccomp.deny = ['mount']")});
        CHECK(run.exit == 1);
        REQUIRE_MESSAGE(run.outcomes() == "weakens", run.view);
        CHECK_CONTAINS(run.view, "dev_net_tun");
    }

    TEST_CASE("exposure: an engine whose user namespace lies within the stack's gets a stand-in") {
        const Scratch scratch;
        const Measured run =
            measured("check", {"--engine=runsc", "--route=launch", "--policy",
                               scratch.write("p.toml", "user-ns.map = 'identity'")});
        CHECK_MESSAGE(run.exit == 0, run.view);
        CHECK_CONTAINS(answer_of(run, Side::engine, "bpf"), "closed -> closed");
    }

    TEST_CASE(
        "exposure: a launcher that is not confined hides no loss of its child or its helper") {
        const Scratch scratch;
        const std::string confine =
            scratch.write("confine", R"(exec unshare --mount --propagation=unchanged sh -c '
            busybox mount --make-rprivate / && busybox mount -t tmpfs none /dev/net; exec "$@"' sh "$@")");
        const std::string policy = scratch.write("p.toml", "seccomp.deny = ['mount']");
        const std::string with_helper =
            scratch.engine(fmt::format(R"(sh {} sleep 600 >/dev/null 2>&1 & {}; "$@"; kill $!)",
                                       confine, await_sleeper),
                           "[[route]]\nkind = 'launch'");
        for (const Strings& engine : {Strings{"--", "sh", confine, "true"},
                                      Strings{"--", "sh", "-c", "sh " + confine + " true; exit"},
                                      Strings{"--engine", with_helper}}) {
            const Measured run =
                measured("check", with({"--cause-time=0", "--policy", policy}, engine));
            CHECK_MESSAGE(run.outcomes() == "weakens", run.view);
            CHECK_CONTAINS(run.view, "dev_net_tun");
        }
    }

    TEST_CASE("exposure: a stack that refuses Landlock to an engine that uses it does not pass") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "seccomp.deny = ['landlock_create_ruleset']");
        const auto check = [&](const char* step) {
            return measured("check", {"--policy", policy, "--", BEST_EFFORT, step, "--", "true"});
        };
        const Measured run = check("landlock");
        CHECK(run.outcomes() == "weakens");
        CHECK_CONTAINS(run.view, "Landlock");
        CHECK(check("ipc").exit == 0);
    }

    TEST_CASE("exposure: a stack weakens an engine that carries on without its read-only mount") {
        const Scratch scratch;
        // Newer releases of mount would use the kernel's newer calls, which the policy allows.
        const std::string engine = scratch.engine(
            R"(exec env LIBMOUNT_FORCE_MOUNT2=always unshare --mount --propagation=unchanged sh -c 'mount --make-rprivate / && mount --bind -o ro /usr /usr; exec "$@"' sh "$@")",
            "[[route]]\nkind = 'launch'");
        const std::string policy = scratch.write("p.toml", "seccomp.deny = ['mount', 'reboot']");
        const Measured run = measured("check", {"--engine", engine, "--policy", policy});
        CHECK(run.exit == 1);
        REQUIRE_MESSAGE(run.outcomes() == "weakens", run.view);
        CHECK(answer_of(run, Side::sandbox, "write_usr") == "closed -> open by seccomp");
        CHECK(run.only().trials.at(0).cause.value().needs == Strings{"mount"});
        CHECK_CONTAINS(run.view, "newly open");
    }

    TEST_CASE(
        "exposure: the gate and diff fail once a probe has opened, and results hold no value") {
        const Scratch scratch;
        const std::string known = scratch / "known.json";
        const auto probe = [&](const std::string& binds, Strings flags) {
            flags.insert(flags.begin(),
                         {"probe", "--expect", known, "--engine",
                          scratch.engine("exec bwrap --dev-bind / / " + binds + R"( "$@")")});
            return run_rig(flags);
        };
        const std::string guarded = "--ro-bind /usr /usr";
        REQUIRE(probe(guarded, {"--update"}).ok());
        CHECK(probe(guarded, {}).ok());
        const Finished opened = probe("", {"--json", scratch / "new.json"});
        CHECK(opened.exit->code == 1);
        CHECK_CONTAINS(opened.out, "write_usr, from the sandbox: closed -> open");
        CHECK(run_rig({"diff", known, scratch / "new.json"}).exit->code == 1);
        CHECK(run_rig({"diff", scratch / "new.json", known}).ok());
        CHECK(run_rig({"report", known}).out.starts_with("## plain, from inside the sandbox"));

        const std::string text = read_input(known);
        const Results results = parse_results(text, known);
        CHECK(answer_of(results.hosts.at(0).engines.at(0).exposure, Side::sandbox,
                        "cpuinfo-model") == "open");
        CHECK_FALSE(
            contains(text, trim(shell("grep -m1 'model name' /proc/cpuinfo | cut -d: -f2"))));
        const Finished valid = run({{"/usr/bin/jsonschema", "--instance", scratch / "new.json",
                                     SOURCE_FOLDER "/docs/results.schema.json"}});
        CHECK_MESSAGE(valid.ok(), valid.err);
    }

    TEST_CASE("exposure: root of a user namespace can mount, in a mount namespace of its own") {
        const Scratch scratch;
        const Measured run =
            measured("probe", {"--policy", scratch.write("a.conf", "[Service]\nPrivateUsers=yes"),
                               "--", "true"});
        CHECK(answer_of(run, Side::engine, "bpf") == "open -> closed by user-ns");
        CHECK(answer_of(run, Side::engine, "mount_tmpfs") == "open -> open");
        CHECK(answer_of(run, Side::engine, "mount_api") == "open -> open");
        CHECK(answer_of(run, Side::engine, "socket_inet_raw") == "open -> open");
    }

    TEST_CASE("exposure: a function is lost whatever the errno, and if its set-up fails") {
        const Scratch scratch;
        const Measured run =
            measured("probe", {"--engine=runc", "--route=oci", "--policy",
                               scratch.write("p.toml", "seccomp = {deny = ['socketpair', 'rmdir'], "
                                                       "action = 'EOPNOTSUPP'}")});
        for (const std::string name : {"unix_sockets", "links", "locks"}) {
            CHECK_MESSAGE(answer_of(run, Side::sandbox, name) == "open -> closed by seccomp", name);
        }
    }

    TEST_CASE("exposure: the host's files are found at other paths, and /tmp has no substitute") {
        const Scratch scratch;
        const auto with = [&](const std::string& mounts) {
            const std::string engine =
                replace_all(read_input(SOURCE_FOLDER "/engines/shipped/bwrap.toml"),
                            R"("{options}")", mounts + R"(, "{options}")");
            return measured("probe", {"--engine", scratch.write("box.toml", engine)});
        };
        const Measured whole = with(R"("--ro-bind", "/", "/tmp/the host", "--remount-ro", "/tmp")");
        CHECK(answer_of(whole, Side::sandbox, "password_hashes") == "open");
        CHECK(answer_of(whole, Side::sandbox, "write_etc") == "absent");
        CHECK(answer_of(whole, Side::sandbox, "tmp_directory") == "closed");
        CHECK(answer_of(whole, Side::sandbox, "shm_directory") == "open");
        const Measured part = with(R"("--ro-bind", "/etc", "/tmp/config", "--remount-ro", "/dev")");
        CHECK(answer_of(part, Side::sandbox, "password_hashes") == "open");
        CHECK(answer_of(part, Side::sandbox, "home_directories") == "absent");
        CHECK(std::ranges::any_of(
            changes_between(part.results, whole.results), [](const Change& each) {
                return each.grade == Grade::failed && has(each.values, "home_directories");
            }));
        // What is not found under any mount stays hidden, so the gate minds if it appears.
        for (const Exposure& each : exposure_of(part)) {
            CHECK((each.probe != "write_usr" || each.before.is_hidden()));
            CHECK((each.probe != "docker_socket" || each.before.is_hidden()));
        }
        CHECK(answer_of(part, Side::sandbox, "tmp_directory") == "open");
        CHECK(answer_of(part, Side::sandbox, "shm_directory") == "closed");
    }

    TEST_CASE("exposure: a deny list is told of the other ways that it leaves") {
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--policy", scratch.write("p.toml", "seccomp.deny = ['mount', 'connect', 'setuid']"),
             "--", "true"});
        const std::string view = join(split(run.view), " ");
        CHECK_CONTAINS(view, "the work of mount can still be done with move_mount");
        CHECK_CONTAINS(view, "io_uring is still allowed");
        CHECK_CONTAINS(view, "the 32-bit entry still allows setuid32");
    }
}
} // namespace stackrig::test
