// Sandboxes that refuse to start when a host lacks something, and ones that carry on.
#include "results/json.hpp"
#include "tests/support/support.hpp"

#include <nlohmann/json.hpp>

namespace stackrig::test {
namespace {

/// "WITHOUT ANSWER, ..." for each row that is not `unaffected`.
std::string answers_in(const Measured& run) {
    Strings rows;
    for (const Fallback& each : run.results.fallbacks) {
        if (each.answer != FallbackAnswer::unaffected) {
            rows.push_back(each.without + " " + word_for(each.answer));
        }
    }
    return join(rows, ", ");
}

Measured fallbacks_of_script(const std::string& script, const Strings& command = {"id"}) {
    const Scratch scratch;
    return measured("fallbacks",
                    with({"--", scratch.write("jail", "#!/bin/sh\n" + script, 0755)}, command));
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE(
        "fallbacks: an engine that skips each kind of step weakens, and a strict one refuses") {
        const Scratch scratch;
        const std::string steps = " net mnt ipc user no-new-privs filter landlock -- \"$@\"";
        for (const auto& [mode, answer] : {std::pair{"", "weakens"}, {" strictly", "refuses"}}) {
            const Measured run = measured(
                "fallbacks", {"--engine", scratch.engine("exec " BEST_EFFORT + (mode + steps))});
            for (const std::string without :
                 {"user-namespaces", "mount-namespaces", "network-namespaces", "ipc-namespaces",
                  "seccomp", "landlock", "CAP_SYS_ADMIN"}) {
                CHECK_CONTAINS(answers_in(run), without + " " + answer);
            }
            CHECK_MESSAGE(contains(answers_in(run), "weakens") == (*mode == '\0'), run.view);
            CHECK((run.exit == 1) == (*mode == '\0'));
        }
    }

    TEST_CASE("fallbacks: an engine that carries on after one errno alone weakens") {
        const Measured run = fallbacks_of_script(
            "case $(unshare -n /bin/sh -c : 2>&1) in *space*left*) exec \"$@\";; esac\n"
            "exec unshare -n \"$@\"");
        CHECK_CONTAINS(answers_in(run), "network-namespaces weakens");
        CHECK_CONTAINS(run.view, "with ENOSPC or max_net_namespaces=0: ");
    }

    TEST_CASE("fallbacks: bubblewrap reads that user namespaces are off, and goes without one") {
        const Measured run = measured("fallbacks", {"--engine=bwrap"});
        CHECK_CONTAINS(answers_in(run), "user-namespaces weakens");
        CHECK_CONTAINS(run.view, "with max_user_namespaces=0: ");
    }

    TEST_CASE("fallbacks: an engine that reads that another namespace is off weakens too") {
        const Measured run = fallbacks_of_script(
            "read -r n </proc/sys/user/max_net_namespaces; [ $n = 0 ] && exec \"$@\"\n"
            "exec unshare -n \"$@\"");
        CHECK_CONTAINS(answers_in(run), "network-namespaces weakens");
    }

    TEST_CASE("fallbacks: a helper that watched over the sandbox is not missed for nothing") {
        const std::string script = "command -v timeout >/dev/null && set -- timeout 99 \"$@\"\n"
                                   "exec unshare -n \"$@\"";
        const Measured command = fallbacks_of_script(script);
        CHECK_CONTAINS(answers_in(command), "timeout inconclusive");
        CHECK(command.exit == 3);
        const Scratch scratch;
        CHECK_CONTAINS(answers_in(measured("fallbacks", {"--engine", scratch.engine(script)})),
                       "timeout inconclusive");
    }

    TEST_CASE("fallbacks: one folder for all in the place of a temporary one weakens") {
        const Scratch scratch;
        const std::string engine = scratch.engine(fmt::format(
            "if command -v mktemp >/dev/null; then w=$(mktemp -d {0}XXXXXX); else w={0}all; fi\n"
            "mkdir -p $w; exec bwrap --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib "
            "/lib --symlink usr/lib64 /lib64 --dev /dev --bind $w /work \"$@\"",
            scratch / "w"));
        CHECK_CONTAINS(answers_in(measured("fallbacks", {"--engine", engine})), "mktemp weakens");
    }

    TEST_CASE("fallbacks: a helper can be hidden from a sandbox on the host's own root") {
        const Scratch scratch;
        const Measured run =
            measured("fallbacks",
                     {"--engine", scratch.engine("exec bwrap --ro-bind / / --dev /dev \"$@\"")});
        CHECK_CONTAINS(answers_in(run), "bwrap refuses");
        CHECK_MESSAGE(run.exit == 0, run.view);
    }

    TEST_CASE("fallbacks: a helper is hidden though the sandbox has it at another path") {
        const Scratch scratch;
        fs::create_directory(scratch / "vendor");
        const std::string helper = scratch / "vendor/confine";
        fs::copy_file(find_program("setpriv").value(), helper);
        const Measured run = measured(
            "fallbacks",
            {"--engine", scratch.engine("[ -x " + helper +
                                        " ] && set -- /mnt/confine --bounding-set -chown \"$@\"\n"
                                        "exec bwrap --ro-bind / / --dev /dev --ro-bind " +
                                        scratch / "vendor" + " /mnt \"$@\"")});
        CHECK_CONTAINS(answers_in(run), "confine weakens");
    }

    TEST_CASE("fallbacks: a missing helper is told apart from one that is needed, or is idle") {
        const std::string strict = "date >/dev/null\nexec unshare -m setpriv --nnp \"$@\"";
        const Measured closed = fallbacks_of_script(strict);
        CHECK(answers_in(closed) == "mount-namespaces refuses, setpriv refuses, "
                                    "unshare refuses, CAP_SYS_ADMIN refuses");
        CHECK_CONTAINS(closed.view, "  date ");
        CHECK(closed.exit == 0);
        // The rig hides it in a mount namespace, which must not pass for the engine's own.
        const Measured open = fallbacks_of_script(
            "command -v unshare >/dev/null || exec setpriv --nnp \"$@\"\n" + strict);
        CHECK_CONTAINS(answers_in(open), "unshare weakens");
        CHECK(open.exit == 1);
        CHECK(find_program("unshare"));
    }

    TEST_CASE("fallbacks: a limit that is set only where there are cgroups weakens") {
        const std::string join_limit =
            R"(g=/sys/fs/cgroup/pids; [ -d $g ] || g=/sys/fs/cgroup; g=$g/$STACKRIG_SANDBOX
            [ -e $g/../cgroup.procs -o -e ${g%/*}/cgroup.procs ] && mkdir $g && echo 500 >$g/pids.max &&
            echo $$ >$g/cgroup.procs)";
        const Scratch scratch;
        for (const auto& [after, answer] : {std::pair{";", "weakens"}, {" &&", "refuses"}}) {
            const std::string engine = scratch.engine(join_limit + after + " exec \"$@\"");
            CHECK_CONTAINS(answers_in(measured("fallbacks", {"--engine", engine})),
                           std::string("cgroups ") + answer);
        }
    }

    TEST_CASE("fallbacks: a launch that fails once its code has run unconfined has not refused") {
        const std::string lax = "unshare -n /bin/sh -c : && exec unshare -n \"$@\"\n\"$@\"; exit 1";
        CHECK_CONTAINS(answers_in(fallbacks_of_script(lax)), "network-namespaces weakens");
        const Scratch scratch;
        const std::string engine = scratch.engine(
            R"(unshare -n true && exec unshare -n "$@"; exec timeout --preserve-status 99 "$@")");
        const std::string own = shell("readlink /proc/self/ns/net");
        CHECK_CONTAINS(answers_in(measured("fallbacks", {"--engine", engine, "--workload",
                                                         "[ $(readlink /proc/self/ns/net) != '" +
                                                             trim(own) + "' ]"})),
                       "network-namespaces weakens");
    }

    TEST_CASE("fallbacks: a setting of the kernel's that is left unwritten is no pass") {
        CHECK_CONTAINS(answers_in(fallbacks_of_script(R"(exec unshare -n /bin/sh -c '
            command -v tee >/dev/null && echo 0 | tee /proc/sys/net/ipv4/conf/all/accept_redirects
            exec "$@"' - "$@")")),
                       "tee inconclusive");
    }

    TEST_CASE("fallbacks: a capability is missed even where the loss of all would hide that") {
        CHECK(answers_in(measured("fallbacks", {"--", "setpriv", "--bounding-set=-all", "id"})) ==
              "CAP_SETPCAP weakens");
    }

    TEST_CASE(
        "fallbacks: a test for a feature is no loss, and a session that is not left is no pass") {
        CHECK(fallbacks_of_script("unshare -U true; exec unshare -n \"$@\"").exit == 0);
        CHECK_CONTAINS(answers_in(fallbacks_of_script(
                           "command -v setsid >/dev/null && exec setsid -w \"$@\"; exec \"$@\"")),
                       "setsid weakens");
    }

    TEST_CASE(
        "fallbacks: work that is done with no exec, or out of the rig's hearing, is no refusal") {
        const Scratch scratch;
        const std::string late = "import ctypes, sys\nlax = ctypes.CDLL(None).unshare(1 << 30)\n"
                                 "print('done')\nsys.exit(lax != 0)";
        const std::string mute = scratch.engine(
            R"(unshare -n true && exec unshare -n "$@"; "$@" </dev/null >/dev/null; exit 1)");
        for (const Strings& words :
             {Strings{"--", "/usr/bin/python3", "-c", late}, {"--engine", mute}}) {
            CHECK_CONTAINS(answers_in(measured("fallbacks", words)),
                           "network-namespaces inconclusive");
        }
    }

    TEST_CASE("fallbacks: a worker that has run with less is no refusal, though its parent fails") {
        const std::string script = "import ctypes, os, sys\nunshare = ctypes.CDLL(None).unshare\n"
                                   "if os.fork() == 0: unshare(1 << 30); os._exit(0)\n"
                                   "os.wait(); sys.exit(unshare(1 << 30) != 0)";
        CHECK_CONTAINS(answers_in(measured("fallbacks", {"--", "/usr/bin/python3", "-c", script})),
                       "network-namespaces inconclusive");
    }

    TEST_CASE("fallbacks: the step that enters a sandbox goes without the thing too") {
        const Scratch scratch;
        const std::string engine = scratch.write("staged.toml", R"([commands]
start = ["sleep", "600"]
ready = ["true"]
exec = [")" BEST_EFFORT R"(", "landlock", "--", "{workload}"]
[process]
comm = "sleep"
)");
        CHECK_CONTAINS(answers_in(measured("fallbacks", {"--engine", engine})), "landlock weakens");
    }

    TEST_CASE("fallbacks: runc refuses without a namespace, and weakens without CAP_SETPCAP") {
        const std::string answers = answers_in(measured("fallbacks", {"--engine=runc"}));
        CHECK_CONTAINS(answers, "mount-namespaces refuses");
        CHECK_CONTAINS(answers, "CAP_SETPCAP weakens");
        CHECK_FALSE(contains(answers, "inconclusive"));
    }

    TEST_CASE("fallbacks: the gate, the reports and the stored results give the one answer") {
        const Scratch scratch;
        const auto release = [&](const std::string& script, const Strings& flags) {
            return run_rig(with(with({"fallbacks", "--expect", scratch / "gate.json"}, flags),
                                {"--", scratch.write("jail", "#!/bin/sh\n" + script, 0755), "id"}));
        };
        const std::string strict = "exec unshare -n \"$@\"";
        REQUIRE(release(strict, {"--update"}).ok());
        CHECK(release(strict, {}).ok());
        const Finished lax =
            release("unshare -n /bin/sh -c : || exec \"$@\"\n" + strict,
                    {"--json", scratch / "r.json", "--junit", scratch / "r.xml", "--sarif",
                     scratch / "r.sarif", "--html", scratch / "r.html"});
        CHECK(lax.exit->code == 1);
        CHECK_CONTAINS(lax.out, "without network-namespaces: refuses -> weakens");
        CHECK_CONTAINS(read_input(scratch / "r.xml"),
                       "name=\"without network-namespaces\">\n      <failure");
        for (const char* report : {"r.sarif", "r.html"}) {
            CHECK_CONTAINS(read_input(scratch / report),
                           "jail carries on weaker without network-namespaces");
        }
        auto stored = nlohmann::json::parse(read_input(scratch / "r.json"));
        stored["regressions"].clear();
        for (auto& each : stored["fallbacks"]) {
            each["answer"] = "refuses";
        }
        CHECK(run_rig({"merge", scratch.write("edited.json", stored.dump())}).exit->code == 1);
        stored["fallbacks"].erase(2);
        CHECK_CONTAINS(refusal([&] { parse_results(stored.dump(), "r"); }), "cut out");
    }

    TEST_CASE("fallbacks: an engine that cannot run, or that a daemon starts, has no answer") {
        for (const Strings& words : {Strings{"--", "false"}, {"--engine=docker"}}) {
            const Measured run = measured("fallbacks", words);
            CHECK(run.exit == 3);
            CHECK(run.results.fallbacks.size() == 6);
            CHECK(split(run.view, "\n").back().starts_with("INCONCLUSIVE"));
        }
        CHECK(run_rig({"fallbacks"}).exit->code == 2);
    }
}
} // namespace stackrig::test
