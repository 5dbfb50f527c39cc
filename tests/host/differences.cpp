// Each kind of difference that a snapshot holds, lost by a real engine under a real stack.
#include "engines/engine_commands.hpp"
#include "tests/support/device_cgroup.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

using Aspect = Difference::Aspect;

/// Checks an engine that takes `steps` only where the stack is not on it.
Measured check_without_steps(const Scratch& scratch, const std::string& steps,
                             const Strings& more = {}, const std::string& always = "") {
    const std::string engine = scratch.engine(
        fmt::format(R"(grep -q NoNewPrivs:.1 /proc/self/status || s='{}'; exec {} {} $s -- "$@")",
                    steps, BEST_EFFORT, always));
    return measured("check", with({"--cause-time=0", "--engine", engine, "--policy",
                                   scratch.write("p.toml", "[no-new-privs]")},
                                  more));
}

/// Checks an engine in Python, which is `stacked` under no_new_privs, and then runs its workload.
Measured check_python_engine(const Scratch& scratch, const std::string& steps) {
    const std::string script = scratch.write("engine.py", R"(import ctypes, os, socket, sys
libc = ctypes.CDLL(None)
stacked = "NoNewPrivs:\t1" in open("/proc/self/status").read()
def supervise():
    if child := os.fork():
        os._exit(os.waitpid(child, 0)[1] >> 8)
)" + steps + "\nos.execvp(sys.argv[1], sys.argv[1:])");
    return measured("check", {"--cause-time=0", "--engine",
                              scratch.engine("exec /usr/bin/python3 -S " + script + " \"$@\""),
                              "--policy", scratch.write("p.toml", "[no-new-privs]")});
}

Strings lost_of(const Measured& run, Aspect aspect) {
    INFO(run.view);
    CHECK(run.exit == 1);
    const Difference* loss =
        first_with(run.results.cells.back().trials.at(0).losses, aspect, &Difference::aspect);
    REQUIRE(loss != nullptr);
    return loss->values;
}

/// Runs a script as the init of a PID namespace, so that an audit finds its sandboxes alone.
Finished audit_script(const Scratch& scratch, const std::string& script) {
    return run({{"unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-ec",
                 R"(audit() { "$0" inspect --all --filters "$@"; }
                    await() { until [ $(pgrep -cx $1) = $2 ]; do :; done; }
                 )" + script,
                 rig_command({}).words.at(0)},
                {"PATH=" + environment_variable("PATH")},
                scratch / ""},
               Seconds{60});
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("an engine that falls back from pivot_root to chroot weakens") {
        const Scratch scratch;
        const std::string engine = scratch.write("jail.toml", R"([commands]
run = ["unshare", "-m", "sh", "-c", """mount --rbind $0 $0 && cd $0 && mount -t proc none proc &&
  mount --rbind /dev dev &&
  if pivot_root . tmp; then /bin/umount -l /tmp; exec "$@"; else exec chroot . "$@"; fi""", "{rootfs}", "{workload}"]
[process]
argv0 = "sh"
)");
        const Measured run = measured(
            "check", {"--cause-time=0", "--engine", engine, "--policy",
                      scratch.write("a.conf", "[Service]\nSystemCallFilter=~pivot_root:EPERM\n")});
        CHECK_CONTAINS(join(split(run.view), " "), "its root is now only a chroot");
    }

    TEST_CASE("a short job that no longer gets a namespace within its sandbox's weakens") {
        const Scratch scratch;
        // It asks /proc, so no call is refused, and the same programs run.
        const Measured run = measured(
            "check",
            {"--cause-time=0", "--engine", scratch.engine("exec unshare -n \"$@\""), "--workload",
             "f=-n; case $(cat /proc/self/status) in *NoNewPrivs:?1*) f=;; esac; unshare $f id",
             "--policy", scratch.write("a.conf", "[Service]\nNoNewPrivileges=yes\n")});
        CHECK_CONTAINS(join(split(run.view), " "), "id: it now shares its launcher's inner net");
    }

    TEST_CASE("no_new_privs takes a file's capabilities from a user, who then keeps their own ID") {
        const Scratch scratch;
        const std::string helper = scratch / "setpriv";
        shell("cp /usr/bin/setpriv " + helper + "; /usr/sbin/setcap cap_setuid+ep " + helper);
        const auto checked = [&](const Strings& words) {
            return measured("check",
                            with({"--cause-time=0", "--user=daemon", "--policy",
                                  scratch.write("a.conf", "[Service]\nNoNewPrivileges=yes\n")},
                                 words));
        };
        CHECK(checked({"--", helper, "--reuid=65534", "true"}).outcomes() == "breaks");
        const std::string engine = scratch.engine(fmt::format(
            R"({0} --reuid=65534 true && exec {0} --reuid=65534 "$@"; exec "$@")", helper));
        CHECK_CONTAINS(join(split(checked({"--engine", engine}).view), " "),
                       "goes from 65534 to 1");
    }

    TEST_CASE("a sandbox that can now write the image which all share weakens") {
        const Scratch scratch;
        const std::string engine = scratch.write("jail.toml", R"([commands]
run = ["unshare", "-m", "sh", "-ec", """mkdir -p m top; mount -t tmpfs none top; mkdir top/u top/w
  how="-t overlay -o lowerdir=$0,upperdir=top/u,workdir=top/w"
  grep -q NoNewPrivs:.0 /proc/self/status || how=--bind
  mount $how $0 m; cd m; mount -t proc none proc; mount --rbind /dev dev
  pivot_root . tmp; /bin/umount -l /tmp; exec "$@\"""", "{rootfs}", "{workload}"]
[process]
argv0 = "sh"
)");
        CHECK(has(lost_of(measured("check", {"--cause-time=0", "--engine", engine, "--policy",
                                             scratch.write("p.toml", "[no-new-privs]")}),
                          Aspect::mount_options),
                  "/:own-image"));
    }

    TEST_CASE("a user namespace is lost though no process was left in it") {
        const Scratch scratch;
        const std::string engine = scratch.engine(R"(
            grep -q NoNewPrivs:.1 /proc/self/status || set -- unshare -Ur "$@"; exec unshare -Ur "$@")");
        CHECK(lost_of(measured("check", {"--cause-time=0", "--engine", engine, "--policy",
                                         scratch.write("p.toml", "[no-new-privs]")}),
                      Aspect::namespaces) == Strings{"inner user"});
    }

    TEST_CASE("a sandbox that keeps its supervisor's IDs, or one more of its sockets, weakens") {
        const Scratch scratch;
        const Measured ids = check_python_engine(scratch, R"(
if child := os.fork():
    os.setgid(1500); os.setuid(1500); os._exit(os.waitpid(child, 0)[1] >> 8)
own = 1500 if stacked else 2001
os.setgid(own); os.setuid(own))");
        CHECK(lost_of(ids, Aspect::uid) == Strings{"2001", "1500"});
        CHECK(lost_of(ids, Aspect::gid) == Strings{"2001", "1500"});
        CHECK(lost_of(check_python_engine(scratch, R"(
status, control = socket.socketpair()
supervise()
status.set_inheritable(True); control.set_inheritable(stacked))"),
                      Aspect::descriptors) == Strings{"socket:UNIX-STREAM:2"});
    }

    TEST_CASE("a sandbox that no longer yields to the host, or keeps its engine's file, weakens") {
        const Scratch scratch;
        const Measured run = check_python_engine(scratch, R"(
state = os.open("state", os.O_CREAT | os.O_RDWR); os.set_inheritable(state, stacked)
libc.unshare(0x20000)
if stacked:
    libc.personality(0x40000)
else:
    os.nice(5); open("/proc/self/oom_score_adj", "w").write("1000"))");
        CHECK(lost_of(run, Aspect::descriptors) == Strings{"engines-file"});
        CHECK(lost_of(run, Aspect::mitigations) == Strings{"address-randomisation"});
        CHECK(has(lost_of(run, Aspect::limits), "priority"));
    }

    TEST_CASE("an empty read-only cover takes no option from the mount below it") {
        const Scratch scratch;
        CHECK(check_python_engine(scratch, R"(
libc.unshare(0x20000); libc.mount(None, b"/", None, 0x44000, None)
libc.mount(b"none", b"/mnt", b"tmpfs", 0xe, None)
stacked and libc.mount(b"none", b"/mnt", b"tmpfs", 1, None))")
                  .outcomes() == "works");
    }

    TEST_CASE("a refused step that costs a volume or a score, and no protection, is no pass") {
        const Scratch scratch;
        const auto doubt_after = [&](const std::string& steps) {
            const Measured run = check_python_engine(scratch, steps);
            CHECK_MESSAGE(run.exit == 3, run.view);
            return run.only().trials.at(0).why.impairments.at(0).name;
        };
        CHECK(doubt_after(R"(
libc.unshare(0x20000); libc.mount(None, b"/", None, 0x44000, None)
libc.mount(b"none", b"/mnt", b"tmpfs", 0, None); os.mkdir("/mnt/data")
libc.mount(b"/usr/share", b"/mnt/data", b"no-such-type",
           0 if stacked else 0x1000, None))") == "mount");
        CHECK(doubt_after(R"(
os.seteuid(1500 if stacked else 0)
libc.close(libc.open(b"/proc/self/oom_score_adj", os.O_WRONLY))
os.seteuid(0))") == "openat");
    }

    TEST_CASE("a refused step that the engine would have undone is no pass") {
        const Scratch scratch;
        const auto doubt_under = [&](const std::string& policy) {
            const Measured run = measured(
                "check",
                {"--cause-time=0", "--policy", scratch.write("p.toml", policy), "--engine",
                 scratch.engine(
                     R"(exec perl -e '{ local $> = 65534 } umask umask 77; exec @ARGV' "$@")")});
            CHECK_MESSAGE(run.exit == 3, run.view);
            return run.only().trials.at(0).why.impairments.at(0).name;
        };
        CHECK(doubt_under("cap-drop.drop = ['SETUID']") == "setresuid");
        CHECK(doubt_under("seccomp.deny = ['umask']") == "umask");
    }

    TEST_CASE("a sandbox that comes to share its container's own files has lost that cover") {
        for (const auto& [if_stacked, exit] : {std::pair{"", 1}, {"--tmpfs /mnt", 0}}) {
            const Scratch scratch;
            const std::string engine = scratch.engine(fmt::format(
                R"(s='{}'; grep -q NoNewPrivs:.1 /proc/self/status || s='--tmpfs /mnt'
                exec bwrap --unshare-pid --dev-bind / / --proc /proc --tmpfs /mnt \
                    bwrap --dev-bind / / $s "$@")",
                if_stacked));
            const Measured run =
                measured("check", {"--cause-time=0", "--engine", engine, "--policy",
                                   scratch.write("p.toml", "[no-new-privs]")});
            CHECK_MESSAGE(run.exit == exit, run.view);
            CHECK(contains(run.view, "/[container]/mnt") == (exit == 1));
        }
    }

    TEST_CASE("a change of ID that is refused with no error is a refusal") {
        const Scratch scratch;
        const auto check_with = [&](const std::string& id) {
            return measured("check", {"--cause-time=0", "--policy",
                                      scratch.write("p.toml", "cap-drop.drop = ['SETUID']"), "--",
                                      "perl", "-e", "syscall 122, $_ for " + id + ", 0"});
        };
        const Measured run = check_with("65534");
        REQUIRE_MESSAGE(run.outcomes() == "degrades", run.view);
        CHECK(run.only().trials.at(0).why.impairments.at(0).name == "setfsuid");
        CHECK(check_with("0").exit == 0);
        CHECK(check_with("-1").exit == 0);
    }

    TEST_CASE("a descriptor of any kind that now outlasts an exec is a loss") {
        const Scratch scratch;
        CHECK(lost_of(
                  check_python_engine(scratch, "os.set_inheritable(libc.inotify_init(), stacked)"),
                  Aspect::descriptors) == Strings{"inotify"});
    }

    TEST_CASE("a mount that is lost is named, wherever it is") {
        const Scratch scratch;
        const std::string folder = scratch / "project";
        fs::create_directory(folder);
        CHECK(lost_of(check_without_steps(scratch, "read-only=" + folder, {}, "mnt"),
                      Aspect::guarded_paths) == Strings{folder});
        CHECK(lost_of(check_without_steps(scratch, "cover=" + folder, {}, "mnt"),
                      Aspect::host_paths) == Strings{folder});
    }

    TEST_CASE("a descriptor that leads round a sandbox's mounts is a loss") {
        const Scratch scratch;
        CHECK(lost_of(check_without_steps(scratch, "close", {}, "open=/ mnt cover=/var/log"),
                      Aspect::host_paths) == Strings{"/var/log"});
    }

    TEST_CASE("so is one of a file that not all may open, and a working directory under a cover") {
        const Scratch scratch;
        const std::string secret = scratch / "secret";
        shell("install -m 600 /dev/null " + secret + "; sleep 0.05");
        CHECK(lost_of(check_without_steps(scratch, "close", {}, "open=" + secret),
                      Aspect::descriptors) == Strings{secret});
        CHECK(lost_of(check_without_steps(scratch, "close", {}, "open=/proc/self/fd/1"),
                      Aspect::descriptors) == Strings{"pipe"});
        CHECK(lost_of(
                  check_without_steps(scratch, "enter=/", {}, "enter=/var/log mnt cover=/var/log"),
                  Aspect::host_paths) == Strings{"/var/log"});
    }

    TEST_CASE("a mount that the host's later mounts now reach is a loss") {
        const Scratch scratch;
        const std::string engine =
            scratch.engine(R"(grep -q NoNewPrivs:.1 /proc/self/status && p=slave
                              exec unshare --mount --propagation ${p:-private} "$@")");
        const Finished done =
            run({with({"unshare", "--mount", "sh", "-c", R"(mount --make-rshared / && "$@")", "sh"},
                      rig_command({"check", "--cause-time=0", "--engine", engine, "--policy",
                                   scratch.write("p.toml", "[no-new-privs]")})
                          .words)},
                Seconds{300});
        CHECK(done.exit->code == 1);
        CHECK_CONTAINS(done.out, "/:private");
    }

    TEST_CASE("a config.json loses the limits that it leaves out, and nothing with a spare mount") {
        const Scratch scratch;
        shell("cd " + scratch / "" + " && runc spec");
        const std::string spec = read_or_empty(scratch / "config.json");
        const auto check = [&](const std::string& from, const std::string& to) {
            REQUIRE(contains(spec, from));
            return measured("check", {"--engine=runc", "--cause-time=0", "--policy",
                                      scratch.write("config.json", replace_all(spec, from, to))});
        };
        CHECK(has(lost_of(check("size=65536k", "size=1g"), Aspect::limits), "/dev/shm:size"));
        CHECK(
            has(lost_of(check("RLIMIT_NOFILE", "RLIMIT_LOCKS"), Aspect::limits), "RLIMIT_NOFILE"));
        CHECK(check("/dev/mqueue", "/dev/queues").exit == 0);
    }

    TEST_CASE("a profile loses a ban that an upper bit or the sandbox's own tracer gets round") {
        const Scratch scratch;
        const auto profile = [](const std::string& action, const std::string& test) {
            return R"({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["swapon"], "action": "SCMP_ACT_)" +
                   action +
                   R"("}, {"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, )" +
                   test + "}]}]}";
        };
        const std::string masked =
            R"("value": 4294967295, "valueTwo": 40, "op": "SCMP_CMP_MASKED_EQ")";
        const auto freed_by = [&](const std::string& text) {
            return lost_of(
                measured("check", {"--engine=runc", "--cause-time=0",
                                   "--engine-arg=linux.seccomp=" + profile("ERRNO", masked),
                                   "--policy", scratch.write("new.json", text)}),
                Aspect::arguments);
        };
        CHECK(has(freed_by(profile("ERRNO", R"("value": 40, "op": "SCMP_CMP_EQ")")),
                  "socket(arg0=0x100000028)"));
        CHECK(has(freed_by(profile("TRACE", masked)), "swapon(under a tracer)"));
    }

    TEST_CASE("securebits that an engine no longer sets are lost, though no call has failed") {
        const Scratch scratch;
        const std::string engine =
            scratch.engine(R"(grep -q NoNewPrivs:.1 /proc/self/status || bits=+keep_caps_locked
                              exec setpriv --securebits=${bits:--keep_caps_locked} "$@")");
        CHECK(lost_of(measured("check", {"--cause-time=0", "--engine", engine, "--policy",
                                         scratch.write("p.toml", "[no-new-privs]")}),
                      Aspect::mitigations) == Strings{"securebit-keep-caps-locked"});
    }

    TEST_CASE("runc without keyctl leaves its container in the launcher's keyring") {
        const Scratch scratch;
        const std::string policy =
            scratch.write("p.toml", "seccomp = {deny = ['keyctl'], action = 'ENOSYS'}");
        CHECK(lost_of(measured("check", {"--engine=runc", "--route=launch", "--cause-time=0",
                                         "--policy", policy}),
                      Aspect::mitigations) == Strings{"own-keyring"});
    }

    TEST_CASE("an rlimit, a device rule and a Landlock layer can each be lost, and accepted") {
        const Scratch scratch;
        const DeviceCgroup cgroup;
        CHECK(lost_of(check_without_steps(scratch, "rlimit"), Aspect::limits) ==
              Strings{"RLIMIT_FSIZE"});
        CHECK(lost_of(check_without_steps(scratch, cgroup.procs()), Aspect::devices) ==
              Strings{"c *:7 rwm", "b *:7 rwm"});
        CHECK(lost_of(check_without_steps(scratch, "landlock"), Aspect::landlock) ==
              Strings{"1", "0"});
        const std::string steps = "rlimit " + cgroup.procs();
        const Measured both = check_without_steps(scratch, steps, {"--accept=devices"});
        CHECK(both.only().trials.at(0).losses.size() == 1);
        CHECK_CONTAINS(join(split(both.view), " "), "--accept RLIMIT_FSIZE");
        const Measured accepted =
            check_without_steps(scratch, steps, {"--accept=devices", "--accept=RLIMIT_FSIZE"});
        CHECK(accepted.exit == 0);
        CHECK_CONTAINS(split(accepted.view, "\n").back(), "2 accepted");
    }

    TEST_CASE("a hook that has ended is held to what it had") {
        const Scratch scratch;
        const auto check = [&](const std::string& step, const std::string& policy) {
            return measured(
                "check", {"--cause-time=0", "--policy", scratch.write("p.toml", policy), "--engine",
                          scratch.engine(BEST_EFFORT " " + step + R"( -- true; exec "$@")")});
        };
        CHECK(lost_of(check("setuid", "cap-drop.drop = ['SETUID']"), Aspect::uid) ==
              Strings{"65534", "0"});
        CHECK(lost_of(check("rlimit", "seccomp.deny = ['setrlimit']"), Aspect::steps) ==
              Strings{"setrlimit"});
    }

    TEST_CASE("runc in a user namespace sets no device rules") {
        const Scratch scratch;
        const Measured run =
            measured("check", {"--engine=runc", "--route=launch", "--cause-time=0", "--policy",
                               scratch.write("p.toml", "user-ns.map = 'identity'")});
        CHECK(has(lost_of(run, Aspect::devices), "b *:* rw"));
    }

    TEST_CASE("the probe finds the ways round a filter on socket") {
        const Scratch scratch;
        const auto netlink = [&](const std::string& calls) {
            const Measured run =
                measured("probe", {"--engine=runc", "--route=oci", "--policy",
                                   scratch.write("p.toml", "seccomp.deny = [" + calls + "]")});
            return first_with(run.results.hosts.at(0).engines.at(0).exposure, "socket_netlink",
                              &Exposure::probe)
                ->last()
                .answer;
        };
        CHECK((netlink("'socket', 'socketcall'") == Answer::open) ==
              (read_setting("/proc/sys/kernel/io_uring_disabled") != "2"));
        CHECK(netlink("'socket', 'socketcall', 'io_uring_setup'") == Answer::closed);
    }

    TEST_CASE("an audit sees a process that has joined a sandbox, and a sandbox that was shed") {
        const Scratch scratch;
        const Finished done = audit_script(scratch, R"sh(
            cp $(command -v sleep) db
            box() { bwrap --unshare-all --as-pid-1 --cap-drop ALL --hostname $1 --ro-bind / / $2 60 & }
            box web sleep; box db $PWD/db; await sleep 1; await db 1
            audit --json known.json >/dev/null
            audit --expect known.json >/dev/null
            nsenter --target $(pgrep -x db) --mount --pid tail -f /etc/passwd & await tail 1
            audit --expect known.json || echo "joined: $?"
            pkill -KILL -x db; await db 0; await nsenter 0
            audit --expect known.json >/dev/null
            ./db 60 & await db 1
            audit --expect known.json || echo "shed: $?")sh");
        const std::string said = join(split(done.out + done.err), " ");
        for (const char* part :
             {"its bounding set gains", "joined: 1", "its program runs on the host", "shed: 1"}) {
            CHECK_CONTAINS(said, part);
        }
    }

    TEST_CASE("an audit waits for a sandbox that has not yet run its command") {
        const Scratch scratch;
        const Finished done = audit_script(scratch, R"sh(
            mkfifo go
            bwrap --unshare-all --as-pid-1 --ro-bind / / --block-fd 3 sleep 60 3<>go &
            await bwrap 2
            (sleep 1; echo >go) &
            audit --json - | tr -d ' ' | grep '"program":')sh");
        CHECK_CONTAINS(done.out + done.err, R"("program":"sleep")");
        CHECK_FALSE(contains(done.out, "bwrap"));
    }
}
} // namespace stackrig::test
