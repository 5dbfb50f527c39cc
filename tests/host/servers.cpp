// Engines that are driven by HTTP calls. The server is a stand-in, which tests the driver alone.
#include "tests/support/support.hpp"

namespace stackrig::test {
namespace {

/// `exec` is what the server does with a script in "$script".
std::string served_engine(const Scratch& scratch, const std::string& exec,
                          const std::string& pointer = "/vm/id") {
    scratch.write("serve",
                  R"sh(#!/bin/sh
        read -r method path _
        script=$(busybox httpd -d "${path#*\?}")
        while read -r name value && [ -n "$value" ]; do
            [ "$name" = X-Key: ] && key=${value%?}
        done
        [ "$key" = "$KEY" ] || { printf 'HTTP/1.0 401 No\r\n\r\nnot %s' "$key"; exit; }
        printf 'HTTP/1.0 200 OK\r\n\r\n'
        case "$method $path" in
        'POST /vms') echo "{\"vm\": {\"id\": \"a b\"}, \"key\": \"$key\"}" ;;
        'GET /vms/a%20b?'*) )sh" +
                      exec + R"sh( ;;
        'DELETE /vms/a%20b') echo stopped ;;
        esac)sh",
                  0755);
    return scratch.write("served.toml", replace_all(replace_all(R"(
        [secrets.key]
        variable = "KEY"
        invent = true
        [commands]
        start = ["busybox", "nc", "-ll", "-p", "47613", "-e", "SERVE"]
        ready = { url = "http://127.0.0.1:47613/", headers = ["X-Key: {key}"] }
        exec = { url = "http://127.0.0.1:47613/vms/{vm}?{script}", headers = ["X-Key: {key}"] }
        [[commands.create]]
        method = "POST"
        url = "http://127.0.0.1:47613/vms"
        headers = ["X-Key: {key}"]
        keep.vm = "POINTER"
        [commands.stop]
        method = "DELETE"
        url = "http://127.0.0.1:47613/vms/{vm}"
        headers = ["X-Key: {key}"]
        [process]
        comm = "busybox")",
                                                                "SERVE", scratch / "serve"),
                                                    "POINTER", pointer));
}

/// The server gets a network of its own, so that it takes no port of the host's.
Finished run_served(const std::string& engine) {
    Strings words{"unshare",
                  "--net",
                  "sh",
                  "-c",
                  R"(busybox ip link set lo up && exec "$@")",
                  "sh",
                  "env",
                  "KEY=s3cret/+",
                  "http_proxy=http://127.0.0.1:1"};
    append(words, rig_command({"run", "--engine", engine, "--runner=direct", "--layer=no-new-privs",
                               "--load=light", "--count=3", "--json=-"})
                      .words);
    return run({words});
}

} // namespace

TEST_SUITE("host") {

    TEST_CASE("a server is awaited and called, with a value carried on and a secret kept out") {
        const Scratch scratch;
        const Finished finished = run_served(served_engine(scratch, R"(sh -c "$script")"));
        CHECK(finished.ok());
        CHECK_CONTAINS(finished.out, R"("outcome": "works")");
        CHECK_CONTAINS(finished.out, R"(hello\n3 rounds\n)");
        CHECK_CONTAINS(finished.out, "DELETE http://127.0.0.1:47613/vms/a%20b");
        CHECK_CONTAINS(finished.out, R"(\"key\": \"{key}\")");
        CHECK_FALSE(contains(finished.out, "s3cret"));
    }

    TEST_CASE("a server that says OK without running the workload is inconclusive") {
        const Scratch scratch;
        const Finished echoed = run_served(served_engine(scratch, R"(echo "$script")"));
        CHECK(echoed.exit->code == 3);
        CHECK_CONTAINS(echoed.out, "the workload never started");
        CHECK_CONTAINS(run_served(served_engine(scratch, "true", "/vm/name")).out,
                       "the reply has no /vm/name");
    }

    TEST_CASE("an engine that would harm a host is not started, and its claims stay inferred") {
        const Scratch scratch;
        const std::string engine = scratch.engine("touch " + scratch / "ran");
        scratch.write("plain.toml", "lab-only = 'it bites'\n" + *read_file(engine));
        const Measured run = measured("run", {scratch.write("m.toml", R"(
            engines = ["plain.toml"]
            layers = ["seccomp"]
            claims.source = "a paper"
            claims.engines.plain.seccomp = "pass")")});
        CHECK(run.exit == 3);
        CHECK(run.only().evidence == Basis::inferred);
        CHECK_CONTAINS(run.view, "[pass]");
        CHECK_CONTAINS(run.view, "since it bites; use --lab");
        CHECK_CONTAINS(join(split(run.view), " "), "no count until every cell is measured");
        CHECK_FALSE(is_present(scratch / "ran"));
    }

    TEST_CASE("a set-up is prepared, and tidied whether the launch passes or breaks") {
        const Scratch scratch;
        const std::string engine = scratch.write("own.toml", replace_all(R"(
            engine-only = "it is a shell"
            needs = { program = "tool", fix = "give it" }
            files.note = "{word} {id}"
            [setups.one]
            values.word = ["one"]
            [setups.two]
            values.word = ["two"]
            prepare = ["mkdir", "HELD"]
            tidy = ["rmdir", "HELD"]
            [commands]
            run = ["{tool}", "{workload}"]
            [process]
            comm = "sh")",
                                                                         "HELD", scratch / "held"));
        scratch.write("tool.sh", R"sh(#!/bin/sh
            grep -q '^two stackrig' note && grep -q 'NoNewPrivs:.0' /proc/self/status && exec "$@")sh",
                      0755);
        const Measured run = measured("run", {"--engine", engine + "@two", "--binary", scratch / "",
                                              "--layer=no-new-privs", "--runner=direct"});
        CHECK(run.outcomes() == "breaks");
        CHECK_CONTAINS(run.view, "own@two (engine-only)");
        CHECK(run.results.hosts.at(0).engines.at(0).programs.contains(scratch / "tool.sh"));
        CHECK_FALSE(is_present(scratch / "held"));
    }

    TEST_CASE("each policy file gets an answer, and a policy that two of them hold is tried once") {
        const Scratch scratch;
        const Measured run = measured(
            "run", {"--runner=direct", "--policy", scratch.write("a.toml", "pids-max.max = 9"),
                    "--policy", scratch.write("b.toml", "pids-max = [{max = 8}, {max = 7}]"),
                    "--policy", scratch.write("c.toml", "pids-max.max = 9"), "--", "true"});
        CHECK(run.story("true", "pids-max", "launch") == "9 works, 8 works");
        CHECK(run.only().trials.at(0).policy_files.size() == 2);
    }
}
} // namespace stackrig::test
