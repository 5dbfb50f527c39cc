#include "tests/support/support.hpp"

namespace stackrig::test {

TEST_SUITE("host") {

    TEST_CASE("a Docker profile lands on runc, and is the cause where an argument is refused") {
        const Measured passed = measured("check", {"--engine=runc", "--policy", docker_profile});
        CHECK(passed.exit == 0);
        CHECK(passed.story("runc", "seccomp", "oci") == "profile.json works");
        CHECK_CONTAINS(passed.results.hosts.at(0).warnings.at(0), "riscv_hwprobe");

        const Scratch scratch;
        const std::string profile = scratch.write("p.json", R"({"defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"names": ["umask"], "action": "SCMP_ACT_KILL_PROCESS",
                          "args": [{"index": 0, "value": 7, "op": "SCMP_CMP_EQ"}]}]})");
        const auto with_mask = [&](const std::string& mask) {
            return measured("check", {"--policy", profile, "--", "sh", "-c", "umask " + mask});
        };
        CHECK(with_mask("6").outcomes() == "works");
        CHECK(with_mask("7").only().trials.at(0).cause.value().needs == Strings{"umask"});
    }

    TEST_CASE("a check never passes a file that it has only partly applied") {
        const Scratch scratch;
        const auto check = [&](const Strings& files) {
            Strings words{"--runner=direct"};
            for (const std::string& file : files) {
                words.push_back("--policy=" + file);
            }
            append(words, {"--", "true"});
            return measured("check", words);
        };
        const Measured unit = check({hardened_unit});
        CHECK(unit.exit == 3);
        CHECK(unit.outcomes() == "works works works works skipped");
        CHECK_CONTAINS(unit.cell("true", "settings").reason, "RestrictAddressFamilies");

        const std::string filter =
            scratch.write("a.conf", "[Service]\nSystemCallFilter=~@swap\nPrivateUsers=no");
        CHECK(check({filter}).exit == 0);
        CHECK(check({filter, docker_profile}).exit == 3);
        CHECK(check({filter, scratch.write("a.service", "[Service]\nExecStart=+/bin/a")}).exit ==
              3);
    }

    TEST_CASE("a file is not checked where it would never be deployed") {
        const Scratch scratch;
        fs::create_directory(scratch / "other.service.d");
        const Finished elsewhere =
            run_rig({"check", "--unit=nginx", "--workload=true", "--policy",
                     scratch.write("other.service.d/a.conf", "[Service]\nTasksMax=9")});
        CHECK(elsewhere.exit->code == 2);
        CHECK_CONTAINS(elsewhere.err, "which is for other.service");
        const std::string daemon = scratch.write("daemon.json", R"({"no-new-privileges": true})");
        CHECK(run_rig({"check", "--engine=runc", "--policy", daemon}).exit->code == 2);
        CHECK_CONTAINS(run_rig({"check", "--engine=docker", "--policy", docker_profile}).err,
                       "flags (option) or daemon.json (daemon)");
    }

    TEST_CASE("init writes a file that works, keeps its words as text, and replaces nothing") {
        const Scratch scratch;
        const std::string odd = R"(a "b" {c} $d\)";
        const Strings init{"init", "--out", scratch / "mine.toml", "--", "echo", odd};
        CHECK(run_rig(init).ok());
        CHECK(measured("run", {"--engine", scratch / "mine.toml", "--layer=no-new-privs",
                               "--expect-output", odd})
                  .outcomes() == "works");
        CHECK(run_rig(init).exit->code == 2);
        CHECK_CONTAINS(run_rig({"init", "--unit=nginx"}).out, "\nunit = \"nginx.service\"\n");
    }

    TEST_CASE("the guides' commands work") {
        for (const char* guide : {"validate.md", "gate.md", "add-an-engine.md"}) {
            const Finished done = follow_guide(guide);
            CHECK_MESSAGE(done.ok(), std::string(guide), done.out, done.err);
        }
    }

    TEST_CASE("the man page has every flag, and the shell completes them") {
        const std::string page = replace_all(run_rig({"manual"}).out, "\\-", "-");
        const auto completed = [](const Strings& typed) {
            Strings words{"bash", "-c", R"(. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                          _stackrig "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}")",
                          SOURCE_FOLDER "/commands/completion.bash"};
            append(words, rig_command(typed).words);
            return split(run_or_throw({words}));
        };
        CHECK(completed({"run", "--engine", "runs"}) == Strings{"runsc"});
        CHECK(completed({"check", "--layer", "se"}) == Strings{"seccomp", "selinux"});
        CHECK(completed({"lab", "shell", "--se"}) == Strings{"--selinux"});
        CHECK(has(completed({""}), "tighten"));
        CHECK(completed({"run", "--load", "h"}) == Strings{"heavy"});
        for (const std::string& subcommand : completed({""})) {
            CHECK(contains(page, subcommand));
            for (const std::string& flag : completed({subcommand, "--"})) {
                CHECK_MESSAGE((flag == "--help" || contains(page, flag)), flag);
            }
        }
    }

    TEST_CASE("a run that was cut off resumes without the trials that it had decided") {
        const Scratch scratch;
        // It stalls under no_new_privs, the second layer, until the test lets it go on.
        const std::string script = scratch.write("engine.sh", fmt::format(R"(
            grep -q 'Seccomp:.2' /proc/self/status && echo >>{0}/filtered
            grep -q 'NoNewPrivs:.1' /proc/self/status && [ ! -e {0}/go ] && touch {0}/stalled && sleep 600
            exec "$@")",
                                                                          scratch / ""));
        const std::string engine =
            scratch.write("plain.toml", fmt::format("commands.run = ['sh', '{}', '{{workload}}']\n"
                                                    "process.comm = 'sh'\n",
                                                    script));

        Strings words{"--engine",
                      engine,
                      "--runner=direct",
                      "--timeout=600",
                      "--policy",
                      scratch.write("p.toml", "[seccomp]\ndeny = ['reboot']\n[no-new-privs]")};
        const auto cut_off = [&] {
            fs::remove(scratch / "go");
            fs::remove(scratch / "stalled");
            Strings first{"run"};
            append(first, words);
            Child rig(becoming(rig_command(first), {}));
            await([&] { return is_present(scratch / "stalled"); });
            rig.process().signal(SIGINT);
            CHECK(rig.wait(after(Seconds{60}))->code == 130);
            scratch.write("go", "");
            fs::remove(scratch / "filtered");
        };
        const auto repeats_seccomp = [&] {
            Strings again = words;
            again.emplace_back("--resume");
            CHECK(measured("run", again).outcomes() == "works works");
            return is_present(scratch / "filtered");
        };
        cut_off();
        CHECK_FALSE(repeats_seccomp());
        for (const fs::path changed : {engine, script}) {
            cut_off();
            scratch.write(changed.filename(), read_input(changed) + "\n# changed\n");
            CHECK_MESSAGE(repeats_seccomp(), changed);
        }
    }
}
} // namespace stackrig::test
