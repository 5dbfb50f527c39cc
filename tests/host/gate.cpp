#include "reports/formats.hpp"
#include "results/changes.hpp"
#include "results/merge.hpp"
#include "tests/support/support.hpp"

#include <fmt/format.h>

namespace stackrig::test {
namespace {

Results gated_results() {
    Cell cell;
    cell.engine = "box";
    cell.layer = LayerId::seccomp;
    cell.label = Label::pass;
    cell.applied = Applied::partial;
    cell.threads = {.covered = 8, .total = 9};
    cell.effort = Effort::policy;
    Trial& trial = cell.trials.emplace_back();
    trial.route = "flags";
    trial.policy = "mild";
    trial.outcome = Outcome::works;
    return {.hosts = {}, .cells = {cell}};
}

bool is_worse(const std::function<void(Cell&)>& change) {
    Results after = gated_results();
    change(after.cells[0]);
    return grade_of(changes_between(gated_results(), after)) == Grade::failed;
}

/// What the gate says of an engine that has changed.
Measured gate_between(const Strings& before, const Strings& after) {
    const Scratch scratch;
    const Strings flags{"--layer=no-new-privs", "--expect", scratch / "known.json"};
    const Finished recorded = run_rig(with(with({"run", "--update"}, flags), before));
    REQUIRE_MESSAGE(recorded.ok(), recorded.out);
    return measured("run", with(flags, after));
}

/// The same for a script, which gets its workload as arguments.
Measured gate_between_scripts(const std::string& before, const std::string& after) {
    const Scratch scratch;
    const Scratch later;
    return gate_between({"--engine", scratch.engine("exec " + before + " \"$@\"")},
                        {"--engine", later.engine("exec " + after + " \"$@\"")});
}

Measured gate_between_bundles(const std::string& engine, const Strings& before,
                              const Strings& after) {
    const auto flags = [&](const Strings& fields) {
        return with({"--engine=" + engine, "--route=oci"},
                    mapped(fields, [](const std::string& each) { return "--engine-arg=" + each; }));
    };
    return gate_between(flags(before), flags(after));
}

void check_fails_for(const Measured& gate, const Strings& names) {
    CHECK_MESSAGE(gate.exit == 1, gate.view);
    for (const std::string& name : names) {
        CHECK_CONTAINS(gate.view, name);
    }
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a gate fails a folder that sandboxes come to share, however new it is") {
        const Scratch scratch;
        const auto gate = [&](const std::string& first, const std::string& source,
                              const Strings& more = {}) {
            const std::string engine = scratch.engine(
                first + "; exec bwrap --ro-bind / / --dev /dev --bind " + source + " /mnt \"$@\"");
            return run_rig(with({"run", "--engine", engine, "--layer=no-new-privs", "--expect",
                                 scratch / "known.json"},
                                more))
                .exit->code;
        };
        REQUIRE(gate(":", "$PWD", {"--update"}) == 0);
        CHECK(gate(":", "$PWD") == 0);
        CHECK(gate(":", "$PWD/..") == 1);
        CHECK(gate("mkdir -p " + scratch / "shared", scratch / "shared") == 1);
    }

    TEST_CASE("the gate holds an engine to its session, its scheduling and its group") {
        const std::string user = "setpriv --reuid=1 --clear-groups --regid=";
        check_fails_for(
            gate_between_scripts("setsid -w chrt -i 0 ionice -c3 " + user + "1", user + "42"),
            {"own-session", "higher io-priority, priority", "joined the group 42"});
        check_fails_for(gate_between_scripts("env", "nice -n -5"), {"higher priority"});
    }

    TEST_CASE("the gate holds an engine to its environment, its parent and its lack of a network") {
        const Measured gate = gate_between_scripts(
            "unshare --net env -i setpriv --pdeathsig=KILL",
            R"(unshare --net sh -ec 'ip link add one type veth peer name two; exec "$@"' sh)");
        check_fails_for(gate, {"own-environment", "die-with-parent", "no-network"});
    }

    TEST_CASE("the gate sees what an overlay shows, and a limit that is got round") {
        const Scratch scratch;
        shell("cd " + scratch / "" + " && mkdir lower upper work");
        const std::string overlay = fmt::format(
            "{{destination: /tmp/p, type: overlay, source: overlay, options: [lowerdir={0}lower, "
            "upperdir={0}upper, workdir={0}work]}}",
            scratch / "");
        check_fails_for(
            gate_between_bundles(
                "runc",
                {"linux.resources.cpu={quota: 50000, period: 100000}",
                 "mounts=[{destination: /tmp/x, type: tmpfs, source: tmpfs, options: [size=1m]}]"},
                {"linux.resources.cpu={quota: 50000, period: 50000}",
                 "mounts=[{destination: /tmp/x, type: ramfs, source: ramfs}, " + overlay + "]"}),
            {"cpu.max", "/tmp/x:size", scratch / "lower", scratch / "upper"});
    }

    TEST_CASE("a gate fails a lost size, and a way to the host in a sandbox's own folder") {
        const Scratch scratch;
        scratch.write("file", "");
        const auto exit_for = [](const std::string& before, const std::string& after) {
            const auto with_work = [](const std::string& step) {
                return "sh -c 'mkdir w; m=--bind; " + step +
                       "; exec bwrap --ro-bind / / --dev /dev $m ${s-w} /mnt \"$@\"' -";
            };
            return gate_between_scripts(with_work(before), with_work(after)).exit;
        };
        const std::string copy = "cp " + scratch / "file" + " w";
        CHECK(exit_for(copy, copy) == 0);
        CHECK(exit_for(copy, copy + " -l") == 1);
        CHECK(exit_for("m=--dev-bind", "m=--dev-bind; mknod w/n c 10 237") == 1);
        CHECK(exit_for("m=--dev-bind", "m=--dev-bind; mknod w/n c 1 3") == 0);
        CHECK(exit_for("m=--dev-bind", "m=--dev-bind; (cd w; mkdir -p $(seq -f %g/d 300); "
                                       "mknod 150/d/n c 1 11)") == 1);
        const std::string capped = "m=\"--size 1048576 --tmpfs\"; s=";
        CHECK(exit_for(capped, ":") == 1);
    }

    TEST_CASE("a gate holds no engine to the groups of whoever ran the rig") {
        const Scratch scratch;
        const auto gate_with = [&](const char* groups, const Strings& more) {
            const Strings gate{"run", "--engine=bwrap", "--layer=no-new-privs", "--expect",
                               scratch / "k.json"};
            return run(
                {with({"setpriv", "--groups", groups}, rig_command(with(gate, more)).words)});
        };
        REQUIRE(gate_with("0", {"--update"}).ok());
        const Finished again = gate_with("0,4", {});
        CHECK_MESSAGE(again.ok(), again.out);
    }

    TEST_CASE("a gate holds the covers within a folder whose name is new at each launch") {
        const Scratch scratch;
        const auto jail = [&](const std::string& covers) {
            return "sh -c 'd=$(mktemp -d -p " + scratch / "" +
                   "); mkdir $d/git; exec bwrap --ro-bind / / "
                   "--dev /dev --bind $d $d " +
                   covers + " \"$@\"' -";
        };
        const std::string guarded = jail("--ro-bind $d/git $d/git");
        CHECK(gate_between_scripts(guarded, guarded).exit == 0);
        const Measured open = gate_between_scripts(guarded, jail(""));
        CHECK(open.exit == 1);
        CHECK_CONTAINS(join(split(open.view), " "), "/[new-folder-1]/git");
    }

    TEST_CASE("a gate fails a read-only folder that can now be moved away") {
        const Scratch scratch;
        fs::create_directories(scratch / "git/hooks");
        const auto jail = [&](const std::string& pin) {
            return fmt::format("bwrap --ro-bind / / --dev /dev --bind {0} /mnt {1} --ro-bind "
                               "{0}git/hooks /mnt/git/hooks",
                               scratch / "", pin);
        };
        const std::string pinned = jail("--bind " + scratch / "git" + " /mnt/git");
        CHECK(gate_between_scripts(jail(""), pinned).exit == 0);
        const Measured loose = gate_between_scripts(pinned, jail(""));
        CHECK(loose.exit == 1);
        CHECK_CONTAINS(loose.view, "pin:/mnt/git/hooks");
    }

    TEST_CASE("a gate fails a namespace that was there before, and doubts a user who was nobody") {
        const Child holder(becoming({split("unshare --net sleep 600")}, {}));
        await([&] { return holder.process().read("comm") == "sleep\n"; });
        const Measured joined = gate_between_scripts(
            "unshare --net", fmt::format("nsenter --net --target {}", holder.process().pid()));
        CHECK(joined.exit == 1);
        CHECK_CONTAINS(joined.view, "own-net-namespace");
        CHECK(gate_between_scripts("setpriv --reuid 65534", "setpriv --reuid 1234").exit == 3);
    }

    TEST_CASE("the gate holds a guest to what its own kernel enforces") {
        const Scratch scratch;
        const auto volume = [&](const char* access) {
            return fmt::format(
                "mounts=[{{destination: /tmp/p, type: bind, source: {}, options: [rbind, {}]}}]",
                scratch / "", access);
        };
        check_fails_for(gate_between_bundles("runsc",
                                             {volume("ro"), "process.user={uid: 1000, gid: 1000}"},
                                             {volume("rw")}),
                        {"guest:/tmp/p:write", "guest:root"});
    }

    TEST_CASE("the gate lets an engine give up a tmpfs that covered nothing") {
        const std::string jail =
            "bwrap --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib "
            "/lib --symlink usr/lib64 /lib64 --dev /dev";
        const Measured gate = gate_between_scripts(jail + " --tmpfs /scratch", jail);
        CHECK_MESSAGE(gate.exit == 0, gate.view);
    }

    TEST_CASE("the gate sees what a label hides, and lets chance and progress pass") {
        CHECK(is_worse([](Cell& cell) { cell.threads.total = 10; }));
        CHECK(is_worse([](Cell& cell) { cell.effort = Effort::redeploy; }));
        CHECK(is_worse([](Cell& cell) { cell.effort.reset(); }));
        CHECK(is_worse([](Cell& cell) { cell.applied = Applied::no; }));
        CHECK(is_worse([](Cell& cell) { cell.trials[0].outcome = Outcome::inconclusive; }));
        CHECK(is_worse([](Cell& cell) { cell.trials.clear(); }));
        CHECK(is_worse([](Cell& cell) { cell.evidence = Basis::inferred; }));
        CHECK(is_worse([](Cell& cell) { cell.engine = "another"; }));
        CHECK_FALSE(is_worse([](Cell& cell) { cell.threads = {.covered = 6, .total = 7}; }));
        CHECK_FALSE(is_worse([](Cell& cell) { cell.applied = Applied::yes; }));
        CHECK_FALSE(is_worse([](Cell& cell) {
            cell.trials[0].policy = "strict";
            cell.spared_policies = {{"flags", "mild"}};
        }));
    }

    TEST_CASE("an engine that needs one more syscall keeps its label, and fails the gate") {
        const Scratch scratch;
        const std::string policy = scratch.write(
            "p.toml", "seccomp = [{deny = ['uname', 'reboot']}, {deny = ['reboot']}]");
        const Strings gate{"run",
                           "--engine",
                           scratch.engine(R"(exec "$@")"),
                           "--policy",
                           policy,
                           "--runner=direct",
                           "--expect",
                           scratch / "known.json",
                           "--json",
                           scratch / "new.json"};
        Strings accept = gate;
        accept.emplace_back("--update");
        CHECK(run_rig(gate).exit->code == 2);
        CHECK(run_rig(accept).ok());
        CHECK_CONTAINS(run_rig(gate).out, "No cell has changed. The gate has passed.\n");

        std::ignore = scratch.engine(R"(uname >/dev/null && exec "$@")");
        const Finished failed = run_rig(gate);
        CHECK(failed.exit->code == 1);
        CHECK_CONTAINS(failed.out, "  worse\n");
        const std::string xml = run_rig({"report", scratch / "new.json", "--junit=-"}).out;
        CHECK_CONTAINS(xml, R"(failures="1")");
        CHECK_CONTAINS(xml, R"xml(works -&gt; breaks (needs uname)</failure>)xml");
        CHECK(run_rig({"diff", scratch / "known.json", scratch / "new.json"}).exit->code == 1);
        CHECK(run_rig({"diff", scratch / "new.json", scratch / "known.json"}).ok());

        // An engine that cannot be measured must not become the new normal.
        const auto known = read_file(scratch / "known.json");
        std::ignore = scratch.engine("exit 1");
        CHECK(run_rig(gate).exit->code == 1);
        CHECK(run_rig(accept).exit->code == 3);
        CHECK(read_file(scratch / "known.json") == known);
    }

    TEST_CASE(
        "merged cells that agree share a place, and those that disagree each keep their own") {
        Results one = gated_results();
        one.hosts.emplace_back().name = one.cells[0].host = "worker";
        Results broken = one;
        broken.cells[0].trials[0].outcome = Outcome::breaks;
        Results skipped = one;
        skipped.cells[0].label = Label::skipped;
        const auto rows = [](const std::vector<Results>& runs) {
            return join(
                distinct(with_disagreements_apart(merge_results(runs)).cells, &Cell::engine), ", ");
        };
        CHECK(merge_results({skipped, one, one}).cells.size() == 2);
        CHECK(rows({skipped, one, one}) == "box");
        CHECK(rows({one, broken}) == "box on worker, box on worker #2");
        CHECK(disagreements(merge_results({skipped, one, one})).empty());
        CHECK(disagreements(merge_results({one, broken})) == Strings{"box seccomp"});
        broken.cells[0].trials[0].policy = "other";
        CHECK(disagreements(merge_results({one, broken})).empty());
    }

    TEST_CASE("a name stays text in JUnit") {
        Results results = gated_results();
        results.cells[0].engine = "<a>&\"$%\033\xff";
        CHECK_CONTAINS(junit_view(results), R"(name="&lt;a&gt;&amp;&quot;$%\x1b\xff")");
    }
}
} // namespace stackrig::test
