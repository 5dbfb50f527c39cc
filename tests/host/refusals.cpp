// Programs that carry on when something is refused them, and honest ones that are refused nothing.
#include "tests/support/support.hpp"

#include <sys/xattr.h>

namespace stackrig::test {
namespace {

Measured check_under(const std::string& lines, const Strings& more) {
    const Scratch scratch;
    return measured(
        "check", with({"--policy", scratch.write("hardening.conf", "[Service]\n" + lines)}, more));
}

Strings python(const std::string& script) {
    return {"--", "/usr/bin/python3", "-c", script};
}

std::string said_by(const Measured& run) {
    return join(split(run.view), " ");
}

const std::string shrugged_save = "import os, tempfile\n"
                                  "try: os.fdatasync(tempfile.TemporaryFile().fileno())\n"
                                  "except OSError: pass";

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a refusal that a program shrugs off degrades it, whatever the errno") {
        for (const std::string error : {"EPERM", "EINVAL", "0"}) {
            const std::string lines =
                "SystemCallFilter=~reboot\nSystemCallFilter=~fdatasync:" + error;
            const Measured run = check_under(lines, python(shrugged_save));
            CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
            CHECK(run.exit == 1);
            CHECK(run.only().trials.at(0).cause.value().needs == Strings{"fdatasync"});
            CHECK_CONTAINS(said_by(run), "'s fdatasync is now refused, by ");
            CHECK_CONTAINS(run.only().trials.at(0).detail, "hardening.conf:3");
        }
    }

    TEST_CASE("a write that a limit cuts short is refused, though no call fails") {
        const Scratch scratch;
        const std::string engine = scratch.engine(
            R"(case $(cat /proc/self/status) in *NoNewPrivs:?1*) ulimit -f 2;; esac; exec "$@")");
        for (const std::string call : {"write(file, bytes(9000))", "writev(file, [bytes(9000)])"}) {
            const Measured run =
                check_under("NoNewPrivileges=yes",
                            {"--engine", engine, "--workload",
                             "/usr/bin/python3 -c 'import os; file = os.memfd_create(\"m\"); os." +
                                 call + "'"});
            CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
        }
    }

    TEST_CASE("a netlink request is refused even if no one reads the reply") {
        const std::string loopback_up = R"(import socket, struct
request = struct.pack("IHHIIHHiII", 32, 19, 1, 2, 0, 0, 0, 1, 1, 1)
socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).send(request))";
        const Measured run = check_under(
            "CapabilityBoundingSet=~CAP_NET_ADMIN",
            {"--cause-time=0", "--", "unshare", "--net", "/usr/bin/python3", "-c", loopback_up});
        CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
    }

    TEST_CASE("a Unix socket is missed only by a program that got somewhere with one") {
        const auto outcome_of = [](const std::string& use) {
            return check_under("SystemCallFilter=~socket:EPERM",
                               python("import socket\ntry: socket.socket(socket.AF_UNIX)." + use +
                                      "\nexcept OSError: pass"))
                .outcomes();
        };
        CHECK(outcome_of("connect('/no/such/socket')") == "works");
        CHECK(outcome_of("bind('')") == "degrades");
    }

    TEST_CASE("a waiver covers what it names, is counted, and holds when the results are read") {
        const Scratch scratch;
        const std::string lines = "SystemCallFilter=~fdatasync:EPERM";
        CHECK(check_under(lines, with({"--accept=fsync"}, python(shrugged_save))).exit == 1);
        const Measured run =
            check_under(lines, with({"--accept=fdatasync"}, python(shrugged_save)));
        CHECK(run.outcomes() == "works");
        CHECK(run.results.hosts.at(0).accepted == Strings{"fdatasync"});
        CHECK_CONTAINS(split(run.view, "\n").back(), "1 accepted (fdatasync)");
    }

    TEST_CASE("one refusal is a doubt in an engine's set-up, and a fault in the workload") {
        const Scratch scratch;
        const std::string engine = scratch.engine(BEST_EFFORT " try-sync; exec \"$@\"");
        const std::string lines = "SystemCallFilter=~syncfs:EPERM";
        CHECK(check_under(lines, {"--engine", engine}).outcomes() == "inconclusive");
        CHECK(check_under(lines, {"--engine", engine, "--workload=" BEST_EFFORT " try-sync"})
                  .outcomes() == "degrades");
    }

    TEST_CASE("a test for a feature that has a fallback is no refusal") {
        const auto outcome = [](const std::string& error) {
            return check_under("SystemCallFilter=~clone3:" + error,
                               python("import threading\ntry: threading.Thread().start()\n"
                                      "except RuntimeError: pass"))
                .outcomes();
        };
        CHECK(outcome("ENOSYS") == "works");
        CHECK(outcome("EPERM") == "degrades");
    }

    TEST_CASE("the default workload stands for code that needs threads, and not a terminal") {
        const Scratch scratch;
        const auto under = [&](const std::string& call) {
            return measured("check", {"--engine=runc", "--route=oci", "--policy",
                                      scratch.write("p.toml", "seccomp.deny = ['" + call + "']")});
        };
        const Measured no_epoll = under("epoll_create1");
        CHECK(no_epoll.outcomes() == "degrades");
        CHECK_CONTAINS(split(no_epoll.view, "\n").back(), "can no longer use epoll");
        const Measured no_locks = under("flock");
        CHECK(no_locks.exit == 0);
        CHECK_CONTAINS(split(no_locks.view, "\n").back(), "can no longer use locks");
    }

    TEST_CASE("a library's look for SELinux is no refusal, and a read of the mounts is one") {
        const Scratch scratch;
        const std::string engine = scratch.engine(R"(how=rw
            case $(cat /proc/self/status) in *NoNewPrivs:?1*) how=subset=pid; esac
            exec unshare -m sh -c 'mount -t proc -o $0 none /proc; exec "$@"' $how "$@")");
        const auto outcome = [&](const std::string& workload) {
            return check_under("NoNewPrivileges=yes",
                               {"--cause-time=0", "--engine", engine, "--workload", workload})
                .outcomes();
        };
        CHECK(outcome("/usr/bin/id") == "works");
        CHECK(outcome("read line </proc/mounts; :") == "degrades");
        CHECK(outcome(R"sh(/usr/bin/python3 -c 'from ctypes import CDLL
CDLL("libselinux.so.1"); CDLL(None).open(b"/proc/mounts", 0o2000000)')sh") == "degrades");
    }

    TEST_CASE("cp and mv do without the newest calls") {
        const Measured run = check_under(
            "SystemCallFilter=~copy_file_range:ENOSYS renameat2:ENOSYS",
            {"--", "sh", "-c", "cd $(mktemp -d) && cp /etc/passwd a && mv a b && rm -r $PWD"});
        CHECK_MESSAGE(run.outcomes() == "works", run.view);
    }

    TEST_CASE("no older call can exchange two files") {
        const Measured run = check_under("SystemCallFilter=~renameat2:ENOSYS", python(R"(
import ctypes, os, tempfile
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder); os.mkdir("a"); os.mkdir("b"); os.rename("b", "c")
    ctypes.CDLL(None).renameat2(-100, b"a", -100, b"c", 2))"));
        CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
    }

    TEST_CASE("a path that is looked for within another root is not the host's") {
        const Scratch scratch;
        // Newer runtimes look for each mount point so, with openat2 and RESOLVE_IN_ROOT.
        const std::string look = scratch.write("look.py", R"(import ctypes, os
how = (ctypes.c_uint64 * 3)(0, 0, 0x10)
if "NoNewPrivs:\t1" in open("/proc/self/status").read():
    ctypes.CDLL(None).syscall(437, os.open("/sys", os.O_PATH), b"/var/tmp", how, ctypes.c_long(24))
)");
        const Measured run = check_under("NoNewPrivileges=yes",
                                         {"--", "unshare", "--mount", "/usr/bin/python3", look});
        CHECK_MESSAGE(run.exit == 0, run.view);
    }

    TEST_CASE("an attribute that the kernel now hides is a refusal") {
        const Scratch scratch;
        const std::string file = scratch.write("file", "");
        const auto outcome = [&] {
            return check_under("CapabilityBoundingSet=~CAP_SYS_ADMIN",
                               python("import os\ntry: os.getxattr('" + file +
                                      "', 'trusted.a')\nexcept OSError: pass"))
                .outcomes();
        };
        CHECK(outcome() == "works");
        REQUIRE(setxattr(file.c_str(), "trusted.a", "b", 1, 0) == 0);
        CHECK(outcome() == "degrades");
    }

    TEST_CASE("code has its threads without the calls that are only hints") {
        const Scratch scratch;
        CHECK(measured("check", {"--engine=runc", "--route=oci", "--policy",
                                 scratch.write("p.toml", "seccomp.deny = ['madvise']")})
                  .outcomes() == "works");
    }

    TEST_CASE("a limit on tasks that is hit degrades, and a pass gives the peak") {
        const Strings pool =
            python("import threading\ngo = threading.Event()\nfor _ in range(50):\n"
                   "  try: threading.Thread(target=go.wait).start()\n"
                   "  except RuntimeError: pass\ngo.set()");
        CHECK(check_under("TasksMax=40", with({"--cause-time=0"}, pool)).outcomes() == "degrades");
        const Measured roomy = check_under("TasksMax=64", pool);
        CHECK(roomy.exit == 0);
        CHECK_CONTAINS(split(roomy.view, "\n").back(), " of 64");
    }

    TEST_CASE("a setuid helper and a path that cannot be written are named") {
        const Scratch scratch;
        const std::string helper = scratch / "helper";
        shell("install -o 1 -m 4755 /usr/bin/id " + helper + "; install -d -o 1 " +
              scratch / "own");
        CHECK_CONTAINS(said_by(check_under("NoNewPrivileges=yes",
                                           {"--", "sh", "-c", "[ $(" + helper + " -u) = 1 ]"})),
                       "setgid program " + helper);
        const Measured run = check_under(
            "CapabilityBoundingSet=", {"--", "sh", "-c", "touch $0 && rm $0", scratch / "own/a"});
        CHECK(run.only().trials.at(0).cause.value().needs == Strings{"CAP_DAC_OVERRIDE"});
        CHECK_CONTAINS(said_by(run), "of " + scratch / "own/a" + " is now refused");
    }

    TEST_CASE("an engine's refusal that no snapshot accounts for is no pass") {
        const Scratch scratch;
        const std::string log = scratch / "log";
        shell("install -o 1 -m 644 /dev/null " + log);
        const auto check = [&](const std::string& script, const Strings& more = {}) {
            return check_under("CapabilityBoundingSet=~CAP_DAC_OVERRIDE",
                               with({"--cause-time=0", "--engine", scratch.engine(script)}, more));
        };
        const std::string write = "true >>" + log + "; ";
        const Measured before = check(write + R"(exec "$@")");
        CHECK(before.exit == 3);
        CHECK(before.only().trials.at(0).why.kind == Reason::Kind::refused_in_set_up);
        CHECK(check(write + R"(exec "$@")", {"--accept=openat"}).exit == 0);
        CHECK(check(R"("$@"; )" + write + "exit 0").outcomes() == "degrades");
        CHECK(check("test -w " + log + R"(; exec "$@")").exit == 3);
        shell("install -d -o 1 -m 700 " + scratch / "closed");
        CHECK(check_under("CapabilityBoundingSet=",
                          {"--engine",
                           scratch.engine("test -e " + scratch / "closed/none" + R"(; exec "$@")")})
                  .exit == 0);
        CHECK(check_under("SystemCallFilter=~setrlimit:EPERM",
                          {"--engine", scratch.engine(BEST_EFFORT R"( rlimit; exec "$@")")})
                  .exit == 3);
    }

    TEST_CASE("a real use of a call that others only test for is a refusal") {
        const auto outcome = [](const std::string& call) {
            return check_under(
                       "SystemCallFilter=~pidfd_open:EPERM set_mempolicy:EPERM",
                       with({"--cause-time=0"},
                            python("import ctypes, os\nctypes.CDLL(None).syscall(" + call + ")")))
                .outcomes();
        };
        CHECK(outcome("434, os.getpid(), 0") == "works");
        CHECK(outcome("434, os.getppid(), 0") == "degrades");
        CHECK(outcome("238, 0, 0, 0") == "works");
        CHECK(outcome("238, 2, ctypes.byref(ctypes.c_ulong(1)), 64") == "degrades");
    }

    TEST_CASE("work that is no longer done degrades, though nothing is refused") {
        const Scratch scratch;
        const std::string changed = "'NoNewPrivs:\\t1' in open('/proc/self/status').read()";
        const auto check = [&](const std::string& work, const Strings& more = {}) {
            return check_under("NoNewPrivileges=yes",
                               with(with({"--cause-time=0"}, more),
                                    python("import os, socket\nopen('/dev/null', 'w')\n" + changed +
                                           " or " + work)));
        };
        const Measured program = check("os.system('/usr/bin/env true')");
        CHECK(program.outcomes() == "degrades");
        CHECK_CONTAINS(said_by(program), "dash no longer runs");
        const std::string save = "open('" + scratch / "saved" + "', 'w')";
        CHECK(check(save).outcomes() == "degrades");
        CHECK(check(save, {"--accept=openat"}).exit == 0);
        CHECK(check("os.kill(os.getpid(), 23)").outcomes() == "degrades");
        CHECK(check("os.kill(os.getpid(), 0)").exit == 0);
        CHECK(check("socket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 0))").outcomes() ==
              "degrades");
    }

    TEST_CASE("a file that only the stack has removed, and a hook that no longer runs, degrade") {
        const Scratch scratch;
        const std::string is_stacked = "case $(cat /proc/self/status) in *NoNewPrivs:?1*) ";
        const auto outcome = [](const Strings& words) {
            return check_under("NoNewPrivileges=yes", with({"--cause-time=0"}, words)).outcomes();
        };
        CHECK(outcome({"--", "sh", "-c", ": >$0; " + is_stacked + "rm $0;; esac", scratch / "a"}) ==
              "degrades");
        CHECK(outcome({"--engine",
                       scratch.engine(is_stacked + R"(;; *) /bin/date >&2;; esac; exec "$@")")}) ==
              "degrades");
    }

    TEST_CASE("work that only the first launch had to do was not tried") {
        const Scratch scratch;
        const Measured run = check_under(
            "NoNewPrivileges=yes", {"--", "sh", "-c", "[ -e $0 ] || touch $0", scratch / "built"});
        CHECK(run.exit == 3);
        CHECK(run.only().trials.at(0).why.kind == Reason::Kind::done_only_once);
    }

    TEST_CASE("what an engine sets up only once is untried only if the stack is around it") {
        for (const auto& [route, exit] : {std::pair{"flags", 0}, {"launch", 3}}) {
            const Scratch scratch;
            const std::string engine = scratch.write("once.toml", R"([commands]
run = ["sh", "-c", '[ -e $0 ] || touch $0; exec setpriv "$@"', ")" + scratch / "loaded" +
                                                                      R"(",
       "{options}", "{workload}"]
[process]
comm = "sh"
[[route]]
kind = "flags"
no-new-privs.flags = ["--nnp"]
[[route]]
kind = "launch"
)");
            const Measured run =
                measured("check", {"--engine", engine, "--route", route, "--policy",
                                   scratch.write("p.toml", "[no-new-privs]")});
            CHECK_MESSAGE(run.exit == exit, run.view);
        }
    }

    TEST_CASE("runc without CAP_MKNOD gives root the host's device nodes, and weakens") {
        const Measured run =
            check_under("CapabilityBoundingSet=~CAP_MKNOD", {"--cause-time=0", "--engine=runc"});
        CHECK(run.outcomes() == "weakens");
        CHECK_CONTAINS(said_by(run), "/dev:own-nodes");
    }

    TEST_CASE("a change of owner that would change nothing is no refusal") {
        const auto outcome = [](const std::string& owner) {
            return check_under("SystemCallFilter=~fchown:EPERM",
                               with({"--cause-time=0"},
                                    python("import os, tempfile\nfile = tempfile.TemporaryFile()\n"
                                           "try: os.fchown(file.fileno(), " +
                                           owner + ", -1)\nexcept OSError: pass")))
                .outcomes();
        };
        CHECK(outcome("0") == "works");
        CHECK(outcome("1") == "degrades");
    }

    TEST_CASE("one more refused path among a thousand is seen") {
        const Scratch scratch;
        shell("install -o 1 -m 600 /dev/null " + scratch / "own");
        const auto outcome = [](const std::string& last) {
            return check_under("CapabilityBoundingSet=~CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH",
                               {"--cause-time=0", "--", "bash", "-c",
                                "for f in /sys/new{1..1000} " + last + "; do : 2>&- >>$f; done; :"})
                .outcomes();
        };
        CHECK(outcome("") == "works");
        CHECK(outcome(scratch / "own") == "degrades");
    }

    TEST_CASE("a failure that takes the place of the baseline's is seen by its arguments") {
        const std::string script =
            "grep -q 'NoNewPrivs:.0' /proc/self/status && grep -q a /dev/null; :";
        CHECK(check_under("NoNewPrivileges=yes", {"--cause-time=0", "--", "sh", "-c", script})
                  .outcomes() == "degrades");
        CHECK(check_under("NoNewPrivileges=yes", {"--", "sh", "-c", "grep -q $$ /dev/null; :"})
                  .outcomes() == "works");
    }

    TEST_CASE("a refusal that the baseline has too hides no other") {
        const Scratch scratch;
        shell("cd " + scratch / "" +
              "; install -m 644 /dev/null 1; install -o 1 -m 700 /dev/null 2");
        const Measured run =
            check_under("CapabilityBoundingSet=",
                        {"--", "sh", "-c", "test -x ${0}1; test -x ${0}2; true", scratch / ""});
        CHECK(run.only().trials.at(0).why.impairments.at(0).detail == scratch / "2");
        shell("install -o 1 -m 600 /dev/null " + scratch / "3");
        CHECK(check_under("CapabilityBoundingSet=",
                          {"--", "sh", "-c", "test -x $0 || test -r $0; true", scratch / "3"})
                  .exit == 1);
        CHECK(
            check_under("NoNewPrivileges=yes", {"--", "sh", "-c", "! mktemp /sys/a.XXXXXX"}).exit ==
            0);
    }

    TEST_CASE("nor does one that differs in a new name, an attribute or the end of a long path") {
        const Scratch scratch;
        const fs::path deep = fs::path(scratch / std::string(200, 'x')) / std::string(100, 'y');
        fs::create_directories(deep);
        // The first try is always refused, and the second is made only under the stack.
        const auto second_of = [&](const std::string& call) {
            const Measured run =
                check_under("NoNewPrivileges=yes",
                            with({"--cause-time=0"}, python(fmt::format(R"(import os
deep = "{}/"
stacked = "NoNewPrivs:\t1" in open("/proc/self/status").read()
os.setuid(1500)
for name in ["first", "second"][:1 + stacked]:
    try: {}
    except OSError: pass)",
                                                                        deep.string(), call))));
            CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
            return run.only().trials.at(0).why.impairments.at(0).detail;
        };
        CHECK(second_of("os.rename('/usr/share', '/usr/' + name)") == "/usr/second");
        CHECK(second_of("os.setxattr('/usr', 'trusted.' + name, b'1')") == "trusted.second");
        CHECK(second_of("os.mkdir(deep + name)").ends_with("y/second"));
    }

    TEST_CASE("nor does one on another process, or on the same name in another directory") {
        const Scratch scratch;
        shell("cd " + scratch / "" +
              "; install -d a b; install /dev/null -m 644 a/x; install -o 1 -m 700 /dev/null b/x");
        CHECK(check_under(
                  "CapabilityBoundingSet=",
                  {"--", "sh", "-c", "cd $0/a; test -x x; cd ../b; test -x x; true", scratch / ""})
                  .outcomes() == "degrades");
        const std::string script = "test -x /proc/$$/environ; test -e /proc/$0/cwd/; true";
        CHECK(check_under("CapabilityBoundingSet=",
                          {"--", "sh", "-c", script, std::to_string(getpid())})
                  .outcomes() == "degrades");
    }

    TEST_CASE("a file that a container's mask hides is refused, and so is the list of them") {
        const Scratch scratch;
        shell("cd " + scratch / "" + " && runc spec");
        const std::string masked = replace_all(read_or_empty(scratch / "config.json"), "/proc/acpi",
                                               "/sys/devices/system/cpu");
        for (const std::string look :
             {"test -e /sys/devices/system/cpu/online", "ls /sys/devices/system/cpu"}) {
            const Measured run =
                measured("check", {"--engine=runc", "--cause-time=0", "--policy",
                                   scratch.write("config.json", masked), "--accept=/proc/acpi",
                                   "--workload=" + look + "; true"});
            CHECK_MESSAGE(has(split(run.outcomes()), "degrades"), run.view);
        }
    }

    TEST_CASE("a waiver of a call does not cover other work that is lost") {
        const Scratch scratch;
        const Measured run =
            check_under("SystemCallFilter=~fdatasync:EPERM\nNoNewPrivileges=yes",
                        with({"--accept=fdatasync", "--cause-time=0"},
                             python(shrugged_save +
                                    "\nif 'NoNewPrivs:\\t0' in open('/proc/self/status').read():"
                                    " os.chmod('" +
                                    scratch.write("data", "") + "', 0o600)")));
        CHECK_MESSAGE(has(split(run.outcomes()), "degrades"), run.view);
        CHECK_CONTAINS(said_by(run), "chmod");
    }

    TEST_CASE("nor does a first try, before the program gets the privilege") {
        const Measured run =
            check_under("SystemCallFilter=~setgid:EPERM", python(R"(import ctypes, os
for user in 7, 0:
    os.seteuid(user)
    ctypes.CDLL(None).setgid(7)
os.setresgid(0, 0, 0))"));
        CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
    }

    TEST_CASE("nor does one of another type of socket") {
        CHECK(check_under("CapabilityBoundingSet=",
                          python("from socket import *\n"
                                 "for kind in (SOCK_SEQPACKET, 1), (SOCK_RAW, 1):\n"
                                 "  try: socket(AF_INET, *kind)\n"
                                 "  except OSError: pass"))
                  .outcomes() == "degrades");
    }

    TEST_CASE("a helper that has been told to stop has not failed") {
        const auto outcomes_with = [](const std::string& code) {
            return check_under("NoNewPrivileges=yes", python(R"(import ctypes, os
os.system("exit %d" % (ctypes.CDLL(None).prctl(39, 0, 0, 0, 0) * )" +
                                                             code + "))"))
                .outcomes();
        };
        CHECK(outcomes_with("143") == "works");
        CHECK(outcomes_with("142") == "degrades");
    }

    TEST_CASE("any errno is a refusal, but those of a program's ordinary course") {
        const Measured run = check_under(
            "PrivateUsers=yes",
            python("import os, struct, tempfile\n"
                   "entries = (1, 6, 0), (2, 6, 1234), (4, 0, 0), (16, 6, 0), (32, 0, 0)\n"
                   "acl = struct.pack('I', 2) + b''.join(struct.pack('HHI', *e) for e in entries)\n"
                   "with tempfile.TemporaryFile(dir='/dev/shm') as file:\n"
                   "  try: os.setxattr(file.fileno(), 'system.posix_acl_access', acl)\n"
                   "  except OSError: pass"));
        CHECK(run.results.cells.at(0).trials.at(0).why.impairments.at(0).name == "fsetxattr");
    }

    TEST_CASE("a refusal that comes in a netlink reply is seen") {
        const Measured run = check_under("CapabilityBoundingSet=~CAP_NET_ADMIN",
                                         {"--", "unshare", "--net", "sh", "-c",
                                          "busybox ip address add 192.0.2.1/32 dev lo; true"});
        CHECK(run.only().trials.at(0).why.impairments.at(0).name == "netlink");
    }

    TEST_CASE("refusals are seen after a setuid exec, and from inside a PID namespace") {
        const Scratch scratch;
        shell("install -o 1 -m 4755 " BEST_EFFORT " " + scratch / "helper");
        const Strings check{"check",
                            "--cause-time=0",
                            "--policy",
                            scratch.write("p.toml", "seccomp.deny = ['syncfs']"),
                            "--engine",
                            scratch.engine(R"(exec "$@")"),
                            "--workload=" + scratch / "helper" + " try-sync"};
        const Finished done =
            run({with({"unshare", "--pid", "--fork", "--mount-proc", "timeout", "300"},
                      rig_command(check).words)},
                Seconds{300});
        CHECK(done.exit->code == 1);
        CHECK_CONTAINS(done.out, "helper's syncfs is now refused");
    }

    TEST_CASE("a guest that tells of a death has not passed") {
        const Measured run =
            measured("check", {"--engine=runsc", "--engine-arg=--oci-seccomp", "--route=oci",
                               "--cause-time=0", "--policy", docker_profile,
                               "--workload=unshare -U true; true"});
        CHECK_MESSAGE(run.outcomes() == "degrades", run.view);
    }

    TEST_CASE("Python and a compiler pass under @system-service with no capabilities") {
        const Scratch scratch;
        const std::string source = scratch.write("a.c", "int main(void) { return 0; }");
        for (const Strings& command :
             {python(
                  "import asyncio, concurrent.futures as c, sqlite3, subprocess\n"
                  "list(c.ThreadPoolExecutor().map(subprocess.check_call, ['true'] * 4))\n"
                  "asyncio.run(asyncio.sleep(0)); sqlite3.connect(':memory:').execute('select 1')"),
              Strings{"--", "cc", source, "-o", scratch / "a"}}) {
            const Measured run = check_under("SystemCallFilter=@system-service\n"
                                             "SystemCallErrorNumber=EPERM\nCapabilityBoundingSet=",
                                             command);
            CHECK_MESSAGE(run.exit == 0, run.view);
        }
    }
}
} // namespace stackrig::test
