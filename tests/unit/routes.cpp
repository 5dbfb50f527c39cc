#include "engines/engine_file.hpp"
#include "tests/support/fake_host.hpp"

namespace stackrig::test {
namespace {

Engine engine_with_routes(const std::string& routes) {
    return parse_engine_file(
        {"e.toml",
         "commands.run = ['box', '{options}', '{workload}']\nprocess.comm = 'sh'\n" + routes},
        "");
}

std::string daemon_flags(const std::string& file, const std::string& settings) {
    return fmt::format("[[route]]\nkind = 'daemon-flags'\nunit = 'a.service'\nfile = '{}'\n"
                       "settings = '{}'\npids-max.flags = ['--limit={{max}}']\n",
                       file, settings);
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE_FIXTURE(FakeHost,
                      "routes: a daemon's settings merge with its file and other routes") {
        write_durably(config,
                      R"({"runtimes": {"box": {"path": "/box", "args": ["-a"]}, "other": {}}})");
        const Engine box = engine_with_routes(
            daemon_flags(config, R"({"runtimes": {"box": {"args": ["-x"]}}})") +
            fmt::format("[[route]]\nkind = 'daemon-json'\nunit = 'a.service'\nfile = '{}'",
                        std::string(config)));
        const Stack stack{{{"", PidsMaxRule{5}}, box.routes.at(0), Runner::daemon},
                          {{"", NoNewPrivsRule{}}, box.routes.at(1), Runner::daemon}};
        const HostChange change = host_change_for(stack, "/folder", services);
        REQUIRE(change.files.size() == 1);
        CHECK(join(split(change.files[0].content), "") ==
              R"({"runtimes":{"box":{"path":"/box","args":["-a","-x"]},"other":{}},)"
              R"("no-new-privileges":true})");
        CHECK(options_for(stack, "/folder").flags == Strings{"--limit=5"});
    }

    TEST_CASE_FIXTURE(FakeHost, "routes: settings that remap users leave no account behind") {
        const Engine box =
            engine_with_routes(daemon_flags(config, R"({"userns-remap": "default"})"));
        const HostChange change = host_change_for(
            {{{"", PidsMaxRule{5}}, box.routes.at(0), Runner::daemon}}, "/folder", services);
        CHECK_CONTAINS(change.files.back().content, R"("userns-remap": "daemon:daemon")");
        CHECK(change.files.front().path == "/etc/subuid");
    }

    TEST_CASE("routes: a slice takes a limit, in its own section, and nothing restarts") {
        const Route slice =
            engine_with_routes("[[route]]\nkind = 'unit'\nunit = 'boxes.slice'").routes.at(0);
        CHECK_FALSE(carries(slice, LayerId::seccomp));
        const HostChange change =
            host_change_for({{{"", PidsMaxRule{5}}, slice, Runner::systemd}}, "/folder");
        CHECK(change.files.at(0).content == "[Slice]\nTasksMax=5\n");
        CHECK(change.restarts.empty());
    }

    TEST_CASE("routes: a cgroup or settings that cannot be meant are refused, with the line") {
        const auto refused = [](const std::string& routes) {
            return refusal([&] { engine_with_routes(routes); });
        };
        for (const std::string cgroup :
             {"/", "boxes", "/a/../..", "//sys/fs/cgroup/boxes", "/{id}"}) {
            CHECK_CONTAINS(refused("[[route]]\nkind = 'cgroup'\ncgroup = '" + cgroup + "'"),
                           "e.toml:5: '" + cgroup + "' is no cgroup");
        }
        CHECK_CONTAINS(refused("[[route]]\nkind = 'cgroup'\ncgroup = '/boxes.slice'"),
                       R"(unit = "boxes.slice")");
        for (const char* settings : {"[]", "{", "{}"}) {
            CHECK_CONTAINS(refused(daemon_flags("/d.json", settings)), "e.toml:7: 'settings' is");
        }
    }
}
} // namespace stackrig::test
