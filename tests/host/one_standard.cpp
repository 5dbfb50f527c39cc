// Every command asks for the same evidence, and none passes without it.
#include "commands/output.hpp"
#include "host/child.hpp"
#include "host/gzip.hpp"
#include "results/grading.hpp"
#include "tests/support/support.hpp"

#include <csignal>
#include <fcntl.h>
#include <nlohmann/json.hpp>

namespace stackrig::test {
namespace {

using Why = Reason::Kind;

const std::string if_flagged = "grep -q 'NoNewPrivs:.1' /proc/self/status";

/// The flags for an engine that runs `script`, under no_new_privs.
Strings flagged_engine(const Scratch& scratch, const std::string& script) {
    return {"--cause-time=0", "--engine", scratch.engine(script + R"(; exec "$@")"), "--policy",
            scratch.write("nnp.toml", "[no-new-privs]")};
}

/// Runs a subcommand inside `wrapper`, and reads its results.
Measured wrapped_in(const Strings& wrapper, const std::string& command, const Strings& flags) {
    const Scratch scratch;
    const Finished done = run(
        {with(wrapper, rig_command(with({command, "--json", scratch / "r.json"}, flags)).words)},
        Seconds{600});
    REQUIRE_MESSAGE(is_present(scratch / "r.json"), done.err);
    return {done.exit.value().code, read_results(scratch / "r.json"), done.out};
}

const Strings in_pid_namespace{"unshare", "--pid", "--fork", "--mount-proc", "timeout", "300"};

std::string jail_with(const Scratch& scratch, const std::string& mounts) {
    return scratch.write("jail.toml", fmt::format(R"(process.init = true
        commands.run = ["bwrap", "--unshare-all", "--as-pid-1", "--ro-bind", "{{rootfs}}", "/",
                        "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", {} "{{workload}}"])",
                                                  mounts));
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a failed restart, and a loss that only the probe shows, fail in every command") {
        const Scratch scratch;
        const std::string hides =
            R"(exec unshare --mount sh -c 'busybox mount -t tmpfs none /dev/net; exec "$@"' sh "$@")";
        const std::string shows = R"(exec unshare --mount sh -c 'exec "$@"' sh "$@")";
        for (const auto& [script, outcome] :
             {std::pair{"[ -e state ] && " + if_flagged + " && exit 1; touch state",
                        Outcome::breaks},
              {fmt::format("{} && {}; {}", if_flagged, shows, hides), Outcome::weakens}}) {
            for (const std::string command : {"run", "probe", "check"}) {
                const Measured run = measured(command, flagged_engine(scratch, script));
                CHECK_MESSAGE(run.only().trials.at(0).outcome == outcome, run.view);
                CHECK(run.exit == (command == "run" ? 0 : 1));
            }
        }
    }

    TEST_CASE("where no death is heard of, no command passes, and no waiver helps") {
        const Scratch scratch;
        const Strings flags = flagged_engine(scratch, "true");
        for (const std::string command : {"run", "check"}) {
            const Measured run = wrapped_in({"setpriv", "--bounding-set=-sys_admin,-bpf,-perfmon"},
                                            command, with(flags, {"--allow-weaker"}));
            CHECK(run.exit == 3);
            CHECK(run.only().trials.at(0).why.kind == Why::no_process_events);
        }
    }

    TEST_CASE("a rig that can only count an engine's filters does not call them unchanged") {
        const Scratch scratch;
        const Measured run =
            wrapped_in({BEST_EFFORT, "filter", "--"}, "run",
                       flagged_engine(scratch, "exec " BEST_EFFORT R"( filter -- "$@")"));
        CHECK(run.exit == 3);
        CHECK_MESSAGE(run.only().trials.at(0).why.kind == Why::posture_unread, run.view);
    }

    TEST_CASE("a layer is blamed by launches, and a search with no time left says how to go on") {
        const Scratch scratch;
        const Measured run =
            measured("check", {"--cause-time=0", "--policy",
                               scratch.write("p.toml", "seccomp.deny = ['uname']\n[no-new-privs]"),
                               "--", "uname"});
        CHECK(run.outcomes() == "breaks works");
        CHECK(run.results.cells.at(0).trials.at(0).cause.value().cut_short);
        CHECK_CONTAINS(run.view, "--cause-time");
    }

    TEST_CASE("a failure of the rig's own shell is not the engine's") {
        const Scratch scratch;
        const auto under = [&](const std::string& calls) {
            return measured("check", {"--engine=runc", "--route=oci", "--timeout=4",
                                      "--cause-time=0", "--policy",
                                      scratch.write("p.toml", "seccomp.deny = [" + calls + "]")});
        };
        CHECK(under("'dup2'").only().trials.at(0).why.kind == Why::own_shell_fails);
        CHECK(under("'clone', 'clone3', 'fork', 'vfork'").outcomes() == "breaks");
    }

    TEST_CASE("a filter in a guest is judged by the guest, whatever its engine may call") {
        const Scratch scratch;
        const Strings flags{"--engine=runsc", "--route=oci", "--cause-time=0", "--policy",
                            scratch.write("p.toml", "seccomp.deny = ['ptrace']")};
        for (const std::string command : {"run", "check"}) {
            const Measured bound = measured(command, with(flags, {"--engine-arg=--oci-seccomp"}));
            CHECK_MESSAGE(bound.only().trials.at(0).why.kind == Why::inside_refused, bound.view);
            CHECK(bound.outcomes() == "works");
        }
        CHECK(measured("check", flags).outcomes() == "not-landed");
    }

    TEST_CASE("a gate sees the exposure at an engine's defaults, whichever command recorded it") {
        const Scratch scratch;
        const auto gate = [&](const std::string& command, const std::string& mounts,
                              const Strings& more) {
            return measured(command, with({"--engine", jail_with(scratch, mounts), "--expect",
                                           scratch / "known.json"},
                                          more));
        };
        const Strings one_layer{"--layer=pids-max"};
        for (const std::string recorder : {"run", "probe"}) {
            REQUIRE(
                gate(recorder, "", with({"--update"}, recorder == "run" ? one_layer : Strings{}))
                    .exit == 0);
            CHECK(gate("run", "", one_layer).exit == 0);
            const Measured opened = gate("run", R"("--bind", "/", "/tmp/host",)", one_layer);
            CHECK(opened.exit == 1);
            CHECK_FALSE(opened.results.regressions.empty());
        }
    }

    TEST_CASE("a gate or a diff that has compared nothing does not pass") {
        const Scratch scratch;
        const std::string empty = scratch.write("empty.json", R"({"format": 1, "cells": []})");
        const Measured run =
            measured("run", with(flagged_engine(scratch, ":"), {"--expect", empty}));
        CHECK(run.exit == 3);
        CHECK(grade_of(run.results) == Grade::incomplete);
        CHECK(run_rig({"diff", empty, empty}).exit->code == 3);
    }

    TEST_CASE("probe records no gate of a stack that fails, and merge exits with its verdict") {
        const Scratch scratch;
        const auto written = [&](const std::string& name, const std::string& script) {
            run_rig(with({"check", "--json", scratch / name}, flagged_engine(scratch, script)));
            return scratch / name;
        };
        const std::string passed = written("passed", ":");
        CHECK(run_rig({"merge", passed, passed}).exit->code == 0);
        CHECK(run_rig({"merge", passed, written("open", "exit 1")}).exit->code == 3);
        const std::string failed = written("failed", if_flagged + " && exit 1");
        CHECK(run_rig({"merge", passed, failed}).exit->code == 1);
        CHECK(run_rig({"report", failed}).exit->code == 0);

        const Finished probe =
            run_rig(with({"probe", "--expect", scratch / "known", "--update", "--junit=-"},
                         flagged_engine(scratch, if_flagged + " && exit 1")));
        CHECK(probe.exit->code == 1);
        CHECK_CONTAINS(probe.out, "<failure");
        CHECK_FALSE(is_present(scratch / "known"));
    }

    TEST_CASE("results are judged again when they are read, whatever outcome they state") {
        const Scratch scratch;
        const auto merged = [&](const std::string& script,
                                const std::function<void(nlohmann::json&)>& edit) {
            nlohmann::json json = nlohmann::json::parse(
                run_rig(with({"check", "--json=-"}, flagged_engine(scratch, script))).out);
            edit(json);
            return run_rig({"merge", scratch.write("r.json", json.dump())}).exit->code;
        };
        CHECK(merged(if_flagged + " && exit 1",
                     [](auto& json) { json["cells"][0]["trials"][0]["outcome"] = "works"; }) == 1);
        CHECK(merged(if_flagged + " && exit 1", [](auto& json) {
                  json["cells"][0]["trials"][0]["outcome"] = "works";
                  json["hosts"][0]["stackrig"] = "0.1.0";
              }) == 1);
        CHECK(merged(":", [](auto& json) {
                  json["cells"][0]["trials"][0] = {{"outcome", "works"}};
              }) == 2);
        CHECK(merged(":", [](auto& json) { json["cells"].clear(); }) == 2);
        CHECK(merged(":", [](auto& json) { json["hosts"][0]["engines"][0].erase("evidence"); }) ==
              3);
        CHECK(merged(":", [](auto& json) {
                  json["hosts"][0]["engines"][0]["evidence"]["launches"].erase(0);
              }) == 3);
    }

    TEST_CASE("a gate reads the probe's answers from the evidence, and sees a second /proc") {
        const Scratch scratch;
        const std::string guard = R"("--ro-bind", "/proc/sys", "/proc/sys",)";
        const auto gate = [&](const std::string& mounts, const Strings& more = {}) {
            return run_rig(with({"run", "--layer=no-new-privs", "--expect", scratch / "known",
                                 "--engine", jail_with(scratch, guard + mounts)},
                                more))
                .exit->code;
        };
        REQUIRE(gate("", {"--update"}) == 0);
        nlohmann::json known = nlohmann::json::parse(read_input(scratch / "known"));
        known["exposure"].clear();
        scratch.write("known", known.dump());
        CHECK(gate("") == 0);
        CHECK(gate(R"("--ro-bind", "/etc", "/tmp/etc",)") == 1);
        CHECK(gate(R"("--bind", "/proc", "/tmp/proc",)") == 1);
    }

    TEST_CASE("a gate fails an engine that no longer starts over its old state") {
        const Scratch scratch;
        const Strings gate{"run", "--expect", scratch / "known"};
        REQUIRE(run_rig(with(with(gate, {"--update"}), flagged_engine(scratch, ": >state"))).ok());
        CHECK(run_rig(with(gate, flagged_engine(scratch, ": >state"))).ok());
        CHECK(run_rig(with(gate, flagged_engine(scratch, "mkdir state || exit"))).exit->code == 1);
    }

    TEST_CASE("a restart that mounts other things than the first start is probed too") {
        const Scratch scratch;
        const auto checked = [&](const std::string& condition) {
            return measured(
                "check",
                flagged_engine(
                    scratch,
                    condition +
                        R"( && [ -e state ] && more='--ro-bind /etc /tmp/etc'; : >state; exec bwrap --unshare-all --as-pid-1 --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp $more "$@")"));
        };
        CHECK(checked(if_flagged).outcomes() == "weakens");
        CHECK(checked("true").outcomes() == "already");
    }

    TEST_CASE("an engine that fails only in the launch for the probe has not passed") {
        const Scratch scratch;
        const std::string count = scratch / "count";
        const Measured run = measured(
            "check",
            flagged_engine(scratch,
                           fmt::format("{0} && echo >>{1} && [ $(wc -l <{1}) = 2 ] && exit 1",
                                       if_flagged, count)));
        CHECK(run.only().trials.at(0).why.kind == Why::failed_now_and_then);
        CHECK(run.exit == 3);
    }

    TEST_CASE("the probe needs neither another user's process on the host nor a spare task") {
        const Scratch scratch;
        const Measured run = wrapped_in(in_pid_namespace, "probe", {"--", "true"});
        const Exposure* seen =
            first_with(run.results.hosts.at(0).engines.at(0).exposure,
                       std::string("see_other_users_processes"), &Exposure::probe);
        CHECK(seen->before.answer == Answer::open);
        CHECK(measured("check",
                       {"--policy", scratch.write("p.toml", "pids-max.max = 1"), "--", "true"})
                  .exit == 0);
    }

    TEST_CASE("a worker that outlives its parent is still read as a worker") {
        const Measured run = measured("run", {"--layer=no-new-privs", "--", "sh", "-c",
                                              "(while kill -0 $$ 2>/dev/null; do :; done) &"});
        const ThreadKinds& kinds = run.results.hosts.at(0).engines.at(0).postures;
        CHECK_MESSAGE(std::ranges::count(kinds, true, &ThreadKind::worker) == 1, run.view);
    }

    TEST_CASE("a report that cannot be written stops no other") {
        const Scratch scratch;
        const Finished done =
            run_rig(with({"check", "--html=/dev/full", "--junit", scratch / "j.xml"},
                         flagged_engine(scratch, ":")));
        CHECK(done.exit->code == 3);
        CHECK_CONTAINS(read_input(scratch / "j.xml"), "<testcase");
    }

    TEST_CASE("a results file that would take too much memory or time is refused") {
        const Scratch scratch;
        for (const auto& [key, item, count] : {std::tuple{"x", "0", 30'000'000},
                                               {"cells", "{}", 20'000},
                                               {"hosts", "{}", 3'000'000}}) {
            std::string items;
            for (int left = count; left > 0; --left) {
                items.append(item).push_back(',');
            }
            const std::string file = scratch.write(
                "r.json.gz", gzipped(fmt::format(R"({{"format": 1, "cells": [], "{}": [{}{}]}})",
                                                 key, items, item)));
            const Finished done = run_rig({"report", file});
            CHECK(done.exit->code == 2);
            CHECK_CONTAINS(done.err, file);
        }
    }

    TEST_CASE("a signal ends a command that only reads, wherever it is") {
        const Scratch scratch;
        shell("mkfifo " + scratch / "r.json");
        Child report(becoming(rig_command({"report", scratch / "r.json"}), {}));
        // This returns once the report has opened the other end, and waits for what is in it.
        const Fd writer = open_or_throw(scratch / "r.json", O_WRONLY);
        report.process().signal(SIGTERM);
        CHECK(report.wait(after(Seconds{60})).value().signal == SIGTERM);
    }
}

} // namespace stackrig::test
