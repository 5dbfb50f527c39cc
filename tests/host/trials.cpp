// Real processes that must never read as "works". These run here, and in the lab under systemd.
#include "host/identity.hpp"
#include "tests/support/support.hpp"

#include <unistd.h>

namespace stackrig::test {
namespace {

Measured try_no_new_privs(const std::string& engine, const Strings& more = {}) {
    Strings arguments{"--engine", engine, "--layer", "no-new-privs"};
    append(arguments, more);
    return measured("run", arguments);
}

const std::string under_layer = "grep -q 'NoNewPrivs:.1' /proc/self/status";

/// A route whose flag the engine takes, and ignores.
std::string engine_with_deaf_flag(const Scratch& scratch, const std::string& wrapper,
                                  const std::string& comm) {
    return scratch.write("deaf.toml", fmt::format(R"(
        [commands]
        run = ["env", "{{options}}", {} "{}", "-c", "{{script}}"]
        [process]
        comm = "{}"
        [[route]]
        kind = "flags"
        no-new-privs.flags = ["IGNORED=1"])",
                                                  wrapper, scratch / "vmm", comm));
}

} // namespace

TEST_SUITE("trials") {

    TEST_CASE("[short] a layer that lands on a working engine works, and the evidence is kept") {
        const Scratch scratch;
        const Measured run = try_no_new_privs(scratch.engine(R"(exec "$@")"));
        CHECK(run.exit == 0);
        CHECK(run.only().label == Label::stack_redeploy);
        CHECK(run.only().applied == Applied::no);
        const Trial& trial = run.only().trials.at(0);
        CHECK(trial.control->result == Control::Result::bites);
        CHECK(trial.launches.at(0).processes.at(0).threads.at(0).posture.at("no-new-privs") ==
              "set");
        CHECK_CONTAINS(trial.launches.at(0).output, "hello");
        CHECK(run.results.hosts.at(0).engines.at(0).programs.begin()->second.size() == 64);
    }

    TEST_CASE("a broken baseline is inconclusive") {
        const Scratch scratch;
        const Measured run =
            try_no_new_privs(scratch.engine(R"(exec "$@")"), {"--workload", "exit 7"});
        CHECK(run.exit == 3);
        CHECK(run.outcomes() == "inconclusive");
        CHECK(run.only().applied == Applied::unknown);
        CHECK_CONTAINS(run.only().reason, "exited with 7");
    }

    TEST_CASE("a workload that fails now and then is inconclusive") {
        for (const int period : {2, 3, 4, 5}) {
            const Scratch scratch;
            const std::string workload = fmt::format(
                "echo >>{0}; [ $(($(wc -l <{0}) % {1})) != 0 ]", scratch / "runs", period);
            const Measured run =
                try_no_new_privs(scratch.engine(R"(exec "$@")"), {"--workload", workload});
            CHECK(run.outcomes() == "inconclusive");
            CHECK_CONTAINS(run.view, "now and then");
        }
    }

    TEST_CASE("a failure that does not repeat is no break, and spoils only its own cell") {
        const Scratch scratch;
        const Measured run =
            measured("run", {"--layer", "cap-drop", "--layer", "no-new-privs", "--engine",
                             scratch.engine(under_layer + " && mkdir " + scratch / "once" +
                                            R"( && exit 1; exec "$@")")});
        CHECK(run.outcomes() == "works inconclusive");
    }

    TEST_CASE("an engine that exits 0 without running the workload does not work") {
        const Scratch scratch;
        CHECK(try_no_new_privs(scratch.engine(R"(echo "$@" hello)")).outcomes() == "inconclusive");
        const Measured run = try_no_new_privs(scratch.engine(under_layer + R"( || exec "$@")"));
        CHECK(run.outcomes() == "breaks");
        CHECK_CONTAINS(run.only().trials.at(0).detail, "exit 0, but the workload never started");
    }

    TEST_CASE("an engine that hangs, forks away and floods its output is bounded and cleaned up") {
        const Scratch scratch;
        const std::string before = host_state();
        // It has shed its environment, so only its words tell it from another run's.
        const std::string stray = fmt::format("sleep 86399.{}", getpid());
        const Measured run = try_no_new_privs(scratch.engine(under_layer + " && { (env -i setsid " +
                                                             stray + R"( &); yes; }; exec "$@")"),
                                              {"--timeout", in_lab() ? "5" : "3"});
        CHECK(run.exit == 0);
        CHECK(run.outcomes() == "hangs");
        CHECK(run.only().label == Label::engine_blocks);
        CHECK(run.only().trials.at(0).launches.at(0).output.size() < 10000);
        CHECK(shell("pgrep -xf '" + stray + "' || true").empty());
        CHECK(host_state() == before);
    }

    TEST_CASE("a route that misses an engine which had the layer anyway says nothing") {
        const Scratch scratch;
        fs::create_symlink("/bin/sh", scratch / "vmm");
        const Measured run = try_no_new_privs(
            engine_with_deaf_flag(scratch, R"("setpriv", "--no-new-privs",)", "vmm"));
        CHECK(run.outcomes() == "already");
        CHECK(run.only().label == Label::pass);
        CHECK_FALSE(run.only().effort.has_value());
    }

    TEST_CASE("a hardened decoy with the engine's name is not read") {
        const Scratch scratch;
        fs::create_symlink("/bin/sh", scratch / "vmm");
        fs::create_symlink("/bin/sh", scratch / "ghost");
        const Pipe held;
        const auto decoy = [&](const char* name) {
            return becoming({{"setpriv", "--no-new-privs", scratch / name, "-c", "read x"}},
                            {.in = held.read.get()});
        };
        const Child vmm(decoy("vmm"));
        const Child ghost(decoy("ghost"));
        await([&] { return vmm.process().read("comm") == "vmm\n"; });
        await([&] { return ghost.process().read("comm") == "ghost\n"; });

        const Measured beside = try_no_new_privs(engine_with_deaf_flag(scratch, "", "vmm"));
        CHECK(beside.outcomes() == "not-landed");
        CHECK(beside.only().label == Label::not_exposed);
        CHECK(try_no_new_privs(engine_with_deaf_flag(scratch, "", "ghost")).outcomes() ==
              "inconclusive");
        CHECK(vmm.process().alive());
        CHECK(ghost.process().alive());
    }

    TEST_CASE("a command is read however short its life, and gets its words as they are") {
        const std::string odd = "$HOME %n 'a b' \\ ;";
        const Measured run = measured("run", {"--expect-output", odd, "--", "/bin/echo", odd});
        for (const char* layer : {"seccomp", "user-ns", "cap-drop", "no-new-privs", "pids-max"}) {
            CHECK_MESSAGE(run.cell("echo", layer).label == Label::stack_redeploy, run.view);
        }
        CHECK_FALSE(contains(join(split(run.view), " "), "exit status only"));
        CHECK_CONTAINS(
            join(split(measured("run", {"--layer", "no-new-privs", "--", "true"}).view), " "),
            "exit status only");
    }

    TEST_CASE("a command that sheds a layer as it runs has not kept it") {
        // A new user namespace fills the capability sets again.
        const Scratch scratch;
        const std::string policy = scratch.write("p.toml", "[cap-drop]\ndrop = ['SYS_BOOT']");
        CHECK(measured("run", {"--policy", policy, "--", "unshare", "--user", "true"}).outcomes() ==
              "not-landed");
    }

    TEST_CASE("a command's own exit status is not taken for systemd's") {
        const Measured run = measured("run", {"--layer", "no-new-privs", "--", "sh", "-c",
                                              under_layer + " && exit 203; exit 0"});
        CHECK(run.outcomes() == "breaks");
    }

    TEST_CASE("an engine with a life cycle is started, awaited, used and stopped") {
        const Scratch scratch;
        const std::string engine =
            scratch.write("server.toml", fmt::format(R"(
        [commands]
        start = ["sh", "-c", "sleep 600 & {}; echo $$ >up"]
        ready = ["sh", "-c", "read -r starter <{{dir}}/up && [ ! -e /proc/$starter ]"]
        exec = ["{{workload}}"]
        # Left in place, it would make a restart look ready at once.
        stop = ["mv", "{{dir}}/up", "{}"]
        [process]
        comm = "sleep")",
                                                     await_sleeper, scratch / "stopped"));
        CHECK(try_no_new_privs(engine).outcomes() == "works");
        CHECK(is_present(scratch / "stopped"));
    }

    TEST_CASE("after Ctrl-C nothing is left") {
        const Scratch scratch;
        const std::string before = host_state();
        const std::string engine = scratch.engine(fmt::format(
            R"(grep -q 'Seccomp:.2' /proc/self/status && touch {} && sleep 600; exec "$@")",
            scratch / "stuck"));
        Child rig(becoming(rig_command({"run", "--engine", engine, "--timeout", "600"}), {}));
        await([&] { return is_present(scratch / "stuck"); });
        CHECK(host_state() != before);
        CHECK_CONTAINS(run_rig({"restore"}).err, "another stackrig holds the lock");
        rig.process().signal(SIGINT);
        CHECK(rig.wait(after(Seconds{60}))->code == 130);
        CHECK(host_state() == before);
    }
}
} // namespace stackrig::test
