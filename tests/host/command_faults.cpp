#include "commands/output.hpp"
#include "engines/binaries.hpp"
#include "engines/engine_file.hpp"
#include "host/hash.hpp"
#include "policies/document.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// Runs a script in the scratch directory, with `rig` as the program under test and a state
/// directory of its own.
Finished rig_script(const Scratch& scratch, const std::string& script) {
    scratch.write("nnp.toml", "[no-new-privs]");
    return run(
        {.words = {"sh", "-c", R"(export STACKRIG_STATE_DIR=$PWD/state STACKRIG_CACHE_DIR=$PWD/cache
                          rig() { "$0" "$@"; }
                          )" + script,
                   rig_command({}).words[0]},
         .directory = scratch / ""},
        Seconds{600});
}

/// A command that leaves a step in the journal which no one can undo.
const std::string spoils_journal = R"( -- sh -c "echo junk >$PWD/state/journal/0.json")";

bool catches_sigint(const Process& process) {
    const std::string status = process.read("status");
    const std::string key = "SigCgt:";
    return (std::stoull(status.substr(status.find(key) + key.size()), nullptr, 16) &
            (1U << (SIGINT - 1U))) != 0;
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("results are written though the output is closed or full") {
        for (const std::string redirection : {">&-", ">/dev/full"}) {
            const Scratch scratch;
            const Finished done = rig_script(
                scratch,
                "rig run --policy nnp.toml --json a.json --expect b.json.gz --update -- true " +
                    redirection);
            CHECK(done.exit->code == 3);
            CHECK_CONTAINS(done.err, "cannot write the output");
            CHECK(read_results(scratch / "a.json").cells.size() == 1);
            CHECK(read_results(scratch / "b.json.gz").cells.size() == 1);
            // A failed check outranks the failure to print it.
            CHECK(rig_script(
                      scratch,
                      "rig check --policy nnp.toml -- grep -q NoNewPrivs:.0 /proc/self/status " +
                          redirection)
                      .exit->code == 1);
        }
    }

    TEST_CASE("results are written though an undo fails") {
        for (const std::string subcommand : {"run", "check", "tighten --out out"}) {
            const Scratch scratch;
            const Finished done =
                rig_script(scratch, fmt::format("rig {} --policy nnp.toml --json a.json{}",
                                                subcommand, spoils_journal));
            CHECK_MESSAGE(done.exit->code == 4, done.err);
            CHECK_CONTAINS(done.err, "0.json");
            CHECK(read_results(scratch / "a.json").cells.at(0).trials.at(0).outcome ==
                  Outcome::works);
        }
    }

    TEST_CASE("a path that cannot be written is refused before anything runs") {
        const Scratch scratch;
        scratch.write("file", "");
        for (const std::string words :
             {"run --json file/a", "run --json /proc/a", "run --json none/a", "run --json .",
              "run --json - >&-", "run --expect ''", "run --update --expect file/a",
              "tighten --out file/t", "tighten --out /proc/t/u", "tighten --out t --json ./t"}) {
            const Finished done =
                rig_script(scratch, "rig " + words + " --policy nnp.toml -- touch $PWD/ran");
            CHECK_MESSAGE(done.exit->code == 2, words, done.err);
        }
        CHECK(list_directory(scratch / "").size() == 2);

        REQUIRE(rig_script(scratch, "rig run --policy nnp.toml --json a.json -- true").ok());
        for (const std::string words :
             {"--html h --junit file/j", "--html h --junit ./h", "--html a.json"}) {
            CHECK_MESSAGE(rig_script(scratch, "rig report a.json " + words).exit->code == 2, words);
        }
        CHECK_FALSE(is_present(scratch / "h"));
    }

    TEST_CASE("a signal at any moment ends in its own exit code") {
        const std::string before = host_state();
        // It stalls under one of the last layers, so no run can end before its signal comes.
        const std::string stalls =
            "grep -q NoNewPrivs:.1 /proc/self/status && exec sleep 600; sleep 0.05";
        for (int round = 0; round < 30; ++round) {
            Child rig(becoming(rig_command({"run", round % 2 == 0 ? "--jobs=1" : "--jobs=2",
                                            "--timeout=600", "--", "sh", "-c", stalls}),
                               {}));
            await([&] {
                return rig.process().read("comm") == "stackrig\n" && catches_sigint(rig.process());
            });
            // This waits for nothing: it gives each round another moment of the run.
            wait_readable({}, after(Milliseconds{round * round}));
            rig.process().signal(SIGINT);
            const Exit exit = rig.wait(after(Seconds{60})).value();
            CHECK_MESSAGE(exit.code == 130, "round ", round, ": ", exit.text());
        }
        CHECK(host_state() == before);
    }

    TEST_CASE("a signal to one job stops the run as a signal") {
        const Scratch scratch;
        // Under the layer, it signals the rig's job, which is the parent of the launch's keeper.
        const std::string engine = scratch.engine(R"(grep -q 'NoNewPrivs:.1' /proc/self/status &&
            kill -TERM $(ps -o ppid= $PPID) && sleep 60; exec "$@")");
        const Finished done = run_rig(
            {"run", "--jobs=2", "--runner=direct", "--layer=no-new-privs", "--engine", engine});
        CHECK_MESSAGE(done.exit->code == 143, done.err);
    }

    TEST_CASE("--sandboxes multiplies a limit that goes on a service, or is refused") {
        const Scratch scratch;
        const Finished done =
            rig_script(scratch, "rig tighten --engine bwrap --layer pids-max --sandboxes 50 --out "
                                "t >&2 && sed -n 's/^TasksMax=//p' t/drop-in.conf");
        REQUIRE_MESSAGE(done.ok(), done.err);
        const int limit = parse_number<int>(trim(done.out)).value();
        CHECK(limit >= 500);
        CHECK(limit % 50 == 0);
        for (const std::string words : {"--layer no-new-privs", "--route oci"}) {
            CHECK_CONTAINS(
                rig_script(scratch, "rig tighten --engine runc --sandboxes 50 --out u " + words)
                    .err,
                "--sandboxes sizes");
        }
    }

    TEST_CASE("a flag that would have no effect is refused, or named") {
        const Scratch scratch;
        scratch.write("c.toml", "command = ['true']");
        for (const std::string words : {"--engine bwrap --image other", "--rootfs / -- true",
                                        "--engine c.toml --workload false"}) {
            const Finished done = rig_script(scratch, "rig check --policy nnp.toml " + words);
            CHECK_MESSAGE(done.exit->code == 2, words);
            CHECK_CONTAINS(done.err, "has no effect");
            CHECK_CONTAINS(rig_script(scratch, "rig run --dry-run " + words).err, "has no effect");
        }
        CHECK_CONTAINS(rig_script(scratch, "rig check --policy nnp.toml --jobs 2 -- true").err,
                       "--jobs has no effect");
        CHECK_CONTAINS(rig_script(scratch, "rig run --dry-run --engine bwrap --binary .").err,
                       "--binary has no effect");
        CHECK_CONTAINS(rig_script(scratch, "rig run --dry-run --json a -- true").err, "do nothing");
    }

    TEST_CASE("--allow-weaker and --strict are recorded") {
        const Measured done = measured("check", {"--strict", "--allow-weaker", "--policy=default",
                                                 "--layer=no-new-privs", "--", "true"});
        CHECK(has(done.results.hosts.at(0).arguments, "--strict"));
        CHECK(has(done.results.hosts.at(0).arguments, "--allow-weaker"));
    }

    TEST_CASE("the --binary is what runs in every command, and what is hashed") {
        const Scratch scratch;
        const std::string given =
            scratch.write("my runc",
                          fmt::format("#!/bin/sh\necho \"$*\" >>{}\nexec {} \"$@\"\n",
                                      scratch / "log", find_program("runc").value().string()),
                          0755);
        const Measured runc = measured(
            "run", {"--engine=runc", "--layer=pids-max", "--route=oci", "--binary=runc=" + given});
        for (const char* command : {"spec\n", "--version\n", " run "}) {
            CHECK_CONTAINS(read_input(scratch / "log"), command);
        }
        CHECK(runc.results.hosts.at(0).engines.at(0).programs ==
              std::map<std::string, std::string>{{given, sha256_of_file(given)}});

        // The installed tac would fail the baseline.
        const std::string tool = scratch.write("tool", "#!/bin/sh\nexec \"$@\"\n", 0755);
        const auto words_for_engine = [&](const std::string& command) {
            return Strings{"--layer=no-new-privs", "--binary=tac=" + tool, "--engine",
                           scratch.write("e.toml", "needs = [{program = 'tac', fix = 'install "
                                                   "it'}]\nprocess.comm = 'sh'\ncommands.run = " +
                                                       command)};
        };
        for (const char* command : {R"(["env", "-i", "tac", "{workload}"])",
                                    R"(["sh", "-c", 'exec tac "$@"', "sh", "{workload}"])"}) {
            CHECK(measured("run", words_for_engine(command)).outcomes() == "works");
        }
        for (const char* command :
             {R"(["/usr/bin/tac", "{workload}"])", R"(["env", "{workload}"])",
              R"(["sh", "-c", 'PATH=/usr/bin; tac "$@"', "sh", "{workload}"])"}) {
            Strings words{"run"};
            append(words, words_for_engine(command));
            CHECK_CONTAINS(run_rig(words).err, "would not run it");
        }
    }

    TEST_CASE("each shipped engine takes its programs from --binary, unless a daemon starts them") {
        const Scratch scratch;
        const std::string tool = scratch.write("tool", "", 0755);
        Strings refused;
        for (const std::string& name : shipped_names("engines")) {
            for (const Need& need : load_engine(name).needs) {
                std::vector engines{load_engine(name)};
                if (need.kind == Need::Kind::program &&
                    refusal([&] { assign_binaries(engines, {need.what[0] + "=" + tool}); }) !=
                        "it was accepted") {
                    refused.push_back(name + " " + need.what[0]);
                }
            }
        }
        CHECK(join(refused, ", ") ==
              "gvisor runsc, podman-rootless newuidmap, sandbox-runtime bwrap, "
              "sandbox-runtime socat, sandbox-runtime rg");
    }

    TEST_CASE("a check drops no policy in silence") {
        const Scratch scratch;
        const std::string harmless = "[[seccomp]]\nname = 'harmless'\ndeny = ['reboot']\n";
        const std::string harmful = "[[seccomp]]\nname = 'harmful'\ndeny = ['mkdir', 'mkdirat']\n";
        scratch.write("a.toml", harmless);
        scratch.write("b.toml", harmful);
        scratch.write("ab.toml", harmless + harmful);
        scratch.write("ba.toml", harmful + harmless);
        const auto check = [&](const std::string& flags) {
            return rig_script(scratch, "rig check --runner direct " + flags +
                                           " -- sh -c 'mkdir z && rmdir z'");
        };
        for (const char* flags :
             {"--policy a.toml --policy b.toml", "--policy a.toml --policy ba.toml",
              "--policy ab.toml --policy b.toml"}) {
            const Finished done = check(flags);
            CHECK_MESSAGE(done.exit->code == 3, std::string(flags), done.out, done.err);
        }
        CHECK(check("--policy a.toml --policy a.toml").ok());
        const Finished first = check("--policy ab.toml");
        CHECK(first.ok());
        CHECK_CONTAINS(first.err, "'harmful' is not checked");
        CHECK_CONTAINS(check("--policy b.toml --policy nnp.toml --layer no-new-privs").err,
                       "--layer leaves it out");

        scratch.write("one.apparmor", "profile mine {\n  file,\n}\n");
        scratch.write("two.apparmor", "profile mine {\n  network,\n}\n");
        scratch.write("label.conf", "[Service]\nAppArmorProfile=mine\n");
        CHECK_CONTAINS(check("--policy label.conf --policy one.apparmor --policy two.apparmor").err,
                       "one.apparmor: another --policy defines");
    }
}
} // namespace stackrig::test
