#include "engines/rootfs.hpp"
#include "host/child.hpp"
#include "host/hash.hpp"
#include "host/process.hpp"
#include "host/wait.hpp"
#include "policies/document.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("host") {

    TEST_CASE("other systems: a busybox that is not static brings its libraries into the root") {
        // The two packages of busybox conflict, so another program stands in for the dynamic one.
        const Scratch scratch;
        make_rootfs(scratch / "root", "echo");
        CHECK(is_present(scratch / "root/lib64"));
        CHECK(shell("chroot " + scratch / "root" + " /bin/busybox it runs") == "it runs\n");
    }

    TEST_CASE("other systems: a runtime that runs a nameless copy of itself keeps its name") {
        const Fd copy = memory_file(read_input(find_program("sleep").value()));
        const Child child(becoming({{"bash", "-c", "exec -a /bin/runtime /proc/self/fd/0 60"}},
                                   {.in = copy.get()}));
        CHECK(wait_until([&] { return program_in(proc_path(child.process().pid())) == "runtime"; },
                         after(Seconds{60})));
    }

    TEST_CASE("other systems: the engine process's program is recorded, though no file names it") {
        const Scratch scratch;
        const std::string sentry = scratch / "sentry";
        fs::copy_file(find_program("timeout").value(), sentry);
        std::string name = sentry;
        std::string script = fmt::format(R"(exec {} 60 "$@")", sentry);
        SUBCASE("on the host") {}
        SUBCASE("at a path that holds another file on the host") {
            name = "other";
            script =
                fmt::format(R"(exec unshare -m sh -c 'mount --bind {0} {1}; exec {1} 60 "$@"' )"
                            R"(sh "$@")",
                            sentry, scratch.write("other", "no program"));
        }
        const std::string engine = scratch.write(
            "e.toml", fmt::format("commands.run = ['sh', '-c', {}, 'sh', '{{workload}}']\n"
                                  "process.exe = '{}'",
                                  toml_quote(script), fs::path(name).filename().string()));
        const Measured run =
            measured("run", {"--engine", engine, "--layer=no-new-privs", "--runner=direct"});
        REQUIRE_MESSAGE(run.outcomes() == "works", run.view);
        const auto& programs = run.results.hosts.at(0).engines.at(0).programs;
        CHECK(programs.size() == 2);
        CHECK(programs.at(name) == sha256_of_file(sentry));
    }
}
} // namespace stackrig::test
