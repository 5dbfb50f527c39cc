#include "layers/capabilities.hpp"
#include "layers/seccomp_profile.hpp"
#include "policies/document.hpp"
#include "policies/import.hpp"
#include "tests/support/fake_host.hpp"

namespace stackrig::test {
namespace {

/// A daemon that lists `flags` in its help, and fails if it is given anything else.
Strings daemon_with(const Scratch& scratch, const std::string& flags) {
    return {scratch.write(
        "daemon",
        fmt::format("#!/bin/sh\n[ $1 = --help ] && exec echo ' {}'\necho no $1 >&2; exit 1", flags),
        0755)};
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE_FIXTURE(FakeHost, "daemons: one that cannot validate gets the edit all the same") {
        services.watched = config;
        services.command = daemon_with(scratch, "--debug");
        CHECK_FALSE(move_to(in_config()));
        CHECK(services.told() == R"(restart a.service under {"no-new-privileges":true})");
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: one that can validate is not restarted over a refusal") {
        services.command = daemon_with(scratch, "--debug --validate");
        CHECK_CONTAINS(move_to(in_config()).value().detail, "no --validate");
        CHECK(services.told().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: with no validation, a failed restart is a refusal") {
        services.watched = config;
        services.command = daemon_with(scratch, "--debug");
        services.restarts["a.service"] = {failed_job};
        CHECK(move_to(in_config()).value().kind == ApplyFailure::Kind::rejected);
        services.told();
        CHECK_FALSE(move_to({}));
        CHECK(services.told() == "restart a.service under {}");
        CHECK(journal.entries().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: what was made under an edit is removed under it") {
        move_to(in_config());
        host.owe_before_next_move({{"cp", config, scratch / "seen"}});
        SUBCASE("at the next move") {
            move_to({});
        }
        SUBCASE("at the end of the run") {
            journal.replay();
        }
        CHECK_CONTAINS(read_input(scratch / "seen"), "no-new-privileges");
        CHECK(read_file(config) == "{}");
        CHECK(journal.entries().empty());
    }

    TEST_CASE_FIXTURE(FakeHost, "daemons: a drop-in that would override a key gets the key too") {
        const std::string file = scratch / "containers.conf";
        fs::create_directory(file + ".d");
        const std::string limits = scratch.write("containers.conf.d/1.conf",
                                                 "[containers]\npids_limit = 9\nenv = ['A=1']");
        scratch.write("containers.conf.d/2.conf", "containers.default_capabilities = ['KILL']");
        const std::string last = scratch.write(
            "containers.conf.d/3.conf",
            "containers.default_capabilities = ['NET_RAW', 'CHOWN', {append = true}]");
        const Strings untouched{scratch.write("containers.conf.d/4.conf", "engine.runtime = 'a'"),
                                scratch.write("containers.conf.d/5.off", "no TOML")};
        const Route route =
            parse_engine_file({"p.toml", fmt::format("unit = 'a.service'\nroute = [{{kind = "
                                                     "'containers-conf', file = '{}'}}]",
                                                     file)})
                .routes.at(0);
        const auto all_files = [&] { return shell("grep -r . " + file + "* | sort"); };
        const std::string before = all_files();
        const CapDropRule drop{.dropped = capability_named("CHOWN").value()};
        CHECK_FALSE(move_to({{{"limit", PidsMaxRule{5}}, route, Runner::daemon},
                             {{"drop", drop}, route, Runner::daemon}}));

        const auto containers = [](const std::string& path) {
            return parse_toml(read_input(path), path).at("containers");
        };
        CHECK(containers(file).at("pids_limit").integer(0, 9) == 5);
        CHECK(containers(limits).at("pids_limit").integer(0, 9) == 5);
        CHECK(containers(limits).members().size() == 2);
        CHECK(containers(last).at("default_capabilities").strings() == Strings{"KILL", "NET_RAW"});
        for (const std::string& other : untouched) {
            CHECK_FALSE(contains(join(host.edits(), " "), other));
        }
        move_to({});
        CHECK(all_files() == before);
    }

    TEST_CASE("daemons: of a profile's two errnos, the name counts, as it does for Podman") {
        const PolicyFile file = parse_seccomp_profile({"p.json", R"({
            "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "defaultErrno": "ENOSYS",
            "syscalls": [{"name": "mount", "action": "SCMP_ACT_ERRNO", "errnoRet": 1,
                          "errno": "EACCES"}]})"});
        const SeccompProfile profile = profile_of(std::get<SeccompRule>(file.policies.at(0).rule));
        CHECK((profile.clauses.at(0).action & 0xffffU) == EACCES);
        REQUIRE(file.warnings.size() == 1);
        CHECK_CONTAINS(file.warnings[0], "p.json:4: Podman and the rig take 'errno'");
    }
}
} // namespace stackrig::test
