#include "judge/least.hpp"
#include "reports/stacks.hpp"
#include "search/tightest.hpp"
#include "search/usage.hpp"
#include "tests/support/support.hpp"

#include <algorithm>

namespace stackrig::test {

TEST_SUITE("unit") {

    TEST_CASE("the least set that is enough is found, whichever it is") {
        const Strings all{"a", "b", "c", "d", "e", "f", "g"};
        for (unsigned mask = 0; mask < 1U << all.size(); ++mask) {
            Strings needed;
            for (std::size_t i = 0; i < all.size(); ++i) {
                if ((mask >> i & 1U) != 0) {
                    needed.push_back(all[i]);
                }
            }
            CHECK(least_enough(all, [&](const Strings& given) {
                      return std::ranges::all_of(needed,
                                                 [&](const auto& n) { return has(given, n); });
                  }) == needed);
        }
    }

    TEST_CASE("only a denial under the policy's own label is a suspect") {
        const std::string apparmor =
            R"(audit(1.0:1): apparmor="DENIED" operation="mount" class="mount" )"
            R"(profile="mine" name="/a/" pid=5)";
        CHECK(apparmor_access(apparmor, "mine")->rule() == "mount");
        CHECK_FALSE(apparmor_access(apparmor, "other").has_value());
        // The name is "/a *,\nb", which must not become two rules or a wider one.
        CHECK(apparmor_access(R"( apparmor="DENIED" operation="open" profile="mine" )"
                              R"(name=2F61202A2C0A62 requested_mask="rc")",
                              "mine")
                  ->rule() == "/a????b rw");
        CHECK(widened("/proc/71/task/72/libc.so.6/x-3fa9c1d2/") == "/proc/*/task/*/libc.so.6/x-*/");
        CHECK(widened("/tmp/#61") == "/tmp/#*");
        CHECK(selinux_denials(
                  "audit(1.0:2): avc:  denied  { remount } for  pid=5 scontext=u:r:mine_t:s0 "
                  "tcontext=u:r:fs_t:s0 tclass=filesystem permissive=0",
                  "mine_t") == Strings{"fs_t:filesystem remount"});
    }

    TEST_CASE("times whose ranges are no further apart than they are wide show no difference") {
        CHECK_CONTAINS(compare_times({5510, 5587, 5880}, {4756, 5257, 5331}),
                       "no clear difference");
        CHECK_CONTAINS(compare_times({10, 12, 20}, {19, 21, 22}), "no clear difference");
        CHECK(compare_times({12, 10, 11}, {21, 22, 20}) ==
              "11 ms (10 to 12) without, 21 ms (20 to 22) with: +10 ms");
    }
}

TEST_SUITE("host") {

    TEST_CASE("a silent break gets a proven cause, which explain shows") {
        const Scratch scratch;
        const std::string policy = scratch.write("p.toml", R"(
        [seccomp]
        deny = ["reboot", "pivot_root", "bpf"]
        [cap-drop]
        keep = []
        [pids-max]
        max = 1)");
        const Finished finished =
            run_rig({"run", "--engine=bwrap", "--runner=direct", "--policy", policy,
                     "--cause-time=300", "--verbose", "--json", scratch / "r.json"});
        CHECK_CONTAINS(join(split(finished.out), " "), "breaks (needs pivot_root)");
        CHECK_CONTAINS(join(split(finished.out), " "), "breaks (needs CAP_SETFCAP)");
        CHECK_CONTAINS(join(split(finished.out), " "), "breaks (needs 3 tasks)");
        const std::string shown = run_rig({"explain", scratch / "r.json", "bwrap", "cap-drop"}).out;
        CHECK_CONTAINS(shown, "needs CAP_SETFCAP");
        CHECK_CONTAINS(shown, "stackrig run --layer=cap-drop --policy=" + policy);
        CHECK_CONTAINS(run_rig({"explain", scratch / "r.json", "bwrap", "secomp"}).err,
                       "did you mean 'seccomp'?");
    }

    TEST_CASE("a break under a layer that has no parts shows the operation that failed") {
        const Scratch scratch;
        const Measured run = measured("run", {"--engine=runc", "--runner=direct", "--policy",
                                              scratch.write("p.toml", "user-ns.map = 'root'")});
        CHECK(run.only().trials.at(0).outcome == Outcome::breaks);
        CHECK_CONTAINS(run.view, "devpts");
        CHECK_FALSE(run.only().trials.at(0).cause.value().proven);
    }

    TEST_CASE("check passes only if every layer holds, and asks which route is meant") {
        const Scratch scratch;
        const auto check = [&](const std::string& engine, const std::string& policy,
                               const char* route) {
            return run_rig(
                {"check", "--engine", engine, route, "--policy", scratch.write("p.toml", policy)});
        };
        const std::string mild = "[no-new-privs]\n[pids-max]\nmax = 200\n";
        CHECK(check("bwrap", mild, "--route=launch").ok());
        CHECK(check("runsc", mild, "--route=launch").exit->code == 1);
        CHECK(check("bwrap", mild + "[apparmor]\nprofile = 'not-loaded'", "--route=launch")
                  .exit->code == 3);
        const Finished ambiguous = check("runc", mild, "--jobs=1");
        CHECK(ambiguous.exit->code == 2);
        CHECK_CONTAINS(ambiguous.err, "--route no-new-privs=NAME");
    }

    TEST_CASE("check names the layers that work alone and fail together") {
        // Under no_new_privs the engine takes another way, which the filter forbids.
        const Scratch scratch;
        const std::string engine = scratch.engine(
            R"(grep -q 'NoNewPrivs:.0' /proc/self/status || unshare -u true && exec "$@")");
        const Measured run = measured(
            "check",
            {"--engine", engine, "--cause-time=300", "--policy",
             scratch.write("p.toml",
                           "[seccomp]\ndeny = ['unshare']\n[no-new-privs]\n[pids-max]\nmax = 99")});
        CHECK(run.exit == 1);
        CHECK(run.outcomes() == "breaks breaks works");
        CHECK_CONTAINS(run.view, "seccomp and no-new-privs conflict");
    }

    // A case that depends on just which calls are learned runs alone, since the rig learns them
    // from audit records, and those are the whole machine's.
    TEST_CASE("what an engine needs only over its old state is learned, and a check misses none" *
              alone) {
        const Scratch scratch;
        const std::string engine = scratch.engine(
            R"(if [ -e state ]; then chown 1 state && unshare -i true || exit; fi; : >state; exec "$@")");
        const Measured found = measured(
            "tighten", {"--engine", engine, "--exact", "--workload=true", "--layer=seccomp",
                        "--layer=cap-drop", "--runner=direct", "--out", scratch / "out"});
        CHECK_MESSAGE(found.outcomes() == "works works", found.view);
        const std::string policy = read_or_empty(scratch / "out/policy.toml");
        for (const char* need : {"\"unshare\"", "CAP_CHOWN", "CAP_SYS_ADMIN"}) {
            CHECK_CONTAINS(policy, need);
        }

        const Measured run =
            measured("check", {"--engine", engine, "--cause-time=300", "--policy",
                               scratch.write("p.toml", "seccomp.deny = ['reboot', 'unshare']")});
        CHECK(run.exit == 1);
        const Trial& trial = run.only().trials.at(0);
        CHECK_CONTAINS(trial.detail, "on a relaunch");
        CHECK(trial.cause.value().needs == Strings{"unshare"});
        CHECK(trial.launches.at(0).passed);
        CHECK(trial.launches.at(1).relaunch);
    }

    TEST_CASE("a layer that a relaunch sheds does not pass a check") {
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--engine",
             scratch.engine(R"([ -e state ] && exec unshare -r "$@"; : >state; exec "$@")"),
             "--policy", scratch.write("p.toml", "cap-drop.drop = ['sys_boot']")});
        CHECK_MESSAGE(run.outcomes() == "not-landed", run.view);
        CHECK(run.exit == 1);
    }

    TEST_CASE("tighten does not loosen a drop-in that works") {
        const Scratch scratch;
        const Measured run = measured(
            "tighten",
            {"--out", scratch / "out", "--policy",
             scratch.write("a.conf", "[Service]\nSystemCallFilter=~socket:EPERM\nTasksMax=20\n"),
             "--", "true"});
        REQUIRE_MESSAGE(run.exit == 0, run.view);
        const std::string written = read_input(scratch / "out/drop-in.conf");
        CHECK_CONTAINS(written, "TasksMax=20\n");
        CHECK_CONTAINS(written, "~socket");
    }

    TEST_CASE("a root for state is old state only if something is left in it") {
        const Scratch scratch;
        const auto starts_after = [&](const std::string& step, const std::string& key) {
            const std::string engine = scratch.write(
                "e.toml",
                key + "\nprocess.comm = 'sh'\ncommands.run = ['sh', '-c', 'mkdir -p root; " + step +
                    "; exec \"$@\"', '-', '{workload}']");
            return measured("check", {"--engine", engine, "--policy",
                                      scratch.write("p.toml", "[no-new-privs]")})
                .only()
                .trials.at(0)
                .launches.size();
        };
        CHECK(starts_after(":", "state-root = 'root'") == 1);
        CHECK(starts_after(": >root/file", "state-root = 'root'") == 2);
        CHECK(starts_after(":", "") == 2);
    }

    TEST_CASE("an engine that cannot start over its old state is not blamed on a layer") {
        const Scratch scratch;
        const Measured run =
            measured("check", {"--engine", scratch.engine(R"(mkdir state && exec "$@")"),
                               "--policy", scratch.write("p.toml", "[no-new-privs]")});
        CHECK(run.outcomes() == "works");
        CHECK_CONTAINS(run.only().trials.at(0).notes.at(0), "only first launches were tried");
    }

    TEST_CASE("a capability that the engine takes in its own namespace is not kept for it") {
        const Scratch scratch;
        const std::string engine =
            scratch.engine(R"(exec unshare -r setpriv --bounding-set -all,+kill "$@")");
        const Measured found =
            measured("tighten", {"--engine", engine, "--exact", "--layer=cap-drop",
                                 "--layer=pids-max", "--runner=direct", "--out", scratch / "out"});
        CHECK_MESSAGE(found.exit == 0, found.view);
        CHECK_CONTAINS(read_or_empty(scratch / "out/policy.toml"),
                       "keep = [\"CAP_SETFCAP\"]\nregained = [\"CAP_KILL\"]");
        CHECK_CONTAINS(read_or_empty(scratch / "out/drop-in.conf"), "CAP_KILL");
        const std::string strict = scratch.write("p.toml", "cap-drop.keep = ['setfcap']");
        CHECK(measured("check", {"--engine", engine, "--policy", strict}).outcomes() ==
              "not-landed");
    }

    TEST_CASE("a capability that is only excused is not credited to the route") {
        const Scratch scratch;
        const Measured run = measured(
            "check",
            {"--engine",
             scratch.engine(R"(grep -q 'NoNewPrivs:.0' /proc/self/status || userns='unshare -r'
                exec $userns setpriv --bounding-set -sys_boot "$@")"),
             "--policy",
             scratch.write(
                 "p.toml",
                 "[no-new-privs]\n[cap-drop]\ndrop = ['sys_boot', 'kill']\nregained = ['kill']")});
        CHECK(run.cell("plain", "cap-drop").trials.at(0).outcome == Outcome::already);
    }

    TEST_CASE("a stack that fails its last check leaves only a report that says so") {
        const Scratch scratch;
        // It wears out after the search, while its launches are timed.
        const std::string engine = scratch.engine(fmt::format(
            R"([ -e ../draft/policy.toml ] && grep -q 'NoNewPrivs:.1' /proc/self/status &&
               echo >>{0} && [ $(wc -l <{0}) -gt 4 ] && exit 1; exec "$@")",
            scratch / "count"));
        const Measured found = measured("tighten", {"--engine", engine, "--layer=no-new-privs",
                                                    "--runner=direct", "--out", scratch / "out"});
        // The search's own launches have passed under the same stack.
        CHECK_MESSAGE(found.exit == 3, found.view);
        CHECK(found.only().trials.at(0).why.kind == Reason::Kind::failed_now_and_then);
        const std::string report = read_or_empty(scratch / "out/report.txt");
        CHECK(report.starts_with("Do not deploy this stack"));
        CHECK(report.ends_with("so it has not passed.\n"));
        CHECK_FALSE(contains(report, "What it buys"));
        CHECK(list_directory(scratch / "out").size() == 1);
    }

    TEST_CASE("a command that carries on after a refused step keeps what that step needs") {
        const Scratch scratch;
        const Measured found = measured(
            "tighten", {"--layer=cap-drop", "--layer=user-ns", "--layer=no-new-privs", "--out",
                        scratch / "out", "--", "sh", "-c",
                        R"(rm -f "$0"; touch "$0"; chown 12 "$0"; true)", scratch / "made"});
        REQUIRE_MESSAGE(found.exit == 0, found.view);
        CHECK_CONTAINS(read_input(scratch / "out/drop-in.conf"), "CapabilityBoundingSet=CAP_CHOWN");
        CHECK_FALSE(contains(read_input(scratch / "out/drop-in.conf"), "PrivateUsers=yes"));
    }

    TEST_CASE("tighten takes runc at most 100 launches" * alone) {
        const Scratch scratch;
        const Measured found = measured("tighten", {"--engine=runc", "--out", scratch / "out"});
        REQUIRE_MESSAGE(found.exit == 0, found.view);
        const std::string lead = "This took ";
        const std::string rest = found.view.substr(found.view.find(lead) + lead.size());
        CHECK(parse_number<int>(split(rest).at(0)).value() <= 100);
    }

    TEST_CASE("a sandbox's stack keeps what other code needs, and --extend adds to that" * alone) {
        const Scratch scratch;
        const auto tighten = [&](const std::string& out, Strings flags) {
            append(flags, {"--engine=bwrap", "--route=launch", "--layer=seccomp",
                           "--layer=pids-max", "--out", scratch / out});
            return measured("tighten", flags);
        };
        const Measured first = tighten("first", {"--workload=hostname a || :"});
        REQUIRE_MESSAGE(first.exit == 0, first.view);
        for (const Exposure& each : first.results.hosts.at(0).engines.at(0).exposure) {
            CHECK_MESSAGE((each.kind != ProbeKind::function || !each.was_closed_by_stack()),
                          each.probe);
        }
        const Measured second =
            tighten("second", {"--workload=dmesg || :", "--extend", scratch / "first"});
        REQUIRE_MESSAGE(second.exit == 0, second.view);
        CHECK_CONTAINS(second.view, "It now allows syslog.");
        CHECK_CONTAINS(read_input(scratch / "second/drop-in.conf"),
                       "# Needed for the earlier policy.\nSystemCallFilter=sethostname\n");

        const Finished dry =
            run_rig({"tighten", "--engine=bwrap", "--dry-run", "--out", scratch / "dry"});
        CHECK_CONTAINS(join(split(dry.out), " "), "launches, and restart no service");
        CHECK_FALSE(is_present(scratch / "dry"));
    }

    TEST_CASE("what tighten writes runs the workload, and refuses what it did not learn" * alone) {
        const Scratch scratch;
        const Strings bwrap{"--engine=bwrap", "--runner=direct", "--cause-time=0"};
        const auto with = [&](const Strings& more) {
            Strings arguments = bwrap;
            append(arguments, more);
            return arguments;
        };
        const Measured found = measured(
            "tighten", with({"--out", scratch / "out", "--workload=ls /", "--workload=id"}));
        CHECK_MESSAGE(found.exit == 0, found.view);
        CHECK_CONTAINS(join(split(found.view), " "), "only as wide as the workload");
        CHECK(read_file(scratch / "out/report.txt") == found.view);
        CHECK_CONTAINS(read_or_empty(scratch / "out/drop-in.conf"), "SystemCallErrorNumber=EPERM");
        CHECK_CONTAINS(join(split(found.view), " "), "`check` it where systemd runs");
        CHECK(measured("check", with({"--policy", scratch / "out/drop-in.conf"})).exit == 0);
        const std::string policy = "--policy=" + scratch / "out/policy.toml";
        CHECK(measured("check", with({policy, "--workload=ls /; id", "--repeat=20"})).exit == 0);
        CHECK(measured("check", with({policy, "--workload=hostname other"})).exit == 1);
        CHECK(run_rig({"tighten", "--engine=bwrap", "--out", scratch / "out"}).exit->code == 2);
    }
}
} // namespace stackrig::test
