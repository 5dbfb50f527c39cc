#include "engines/binaries.hpp"
#include "engines/engine_commands.hpp"
#include "engines/engine_file.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE("a value stays text in a URL and in JSON") {
        const std::string text = "a\"b\\ &/{id}\n";
        const HttpRequest request = fill(
            {.method = "PUT", .url = "http://h/{v}", .body = R"({"k": "{v}"})"}, {{"v", {text}}});
        CHECK(request.url == "http://h/a%22b%5C%20%26%2F%7Bid%7D%0A");
        CHECK(json_value_at(request.body, "/k") == text);
        CHECK(json_value_at(R"({"a": [7]})", "/a/0") == "7");
        CHECK_FALSE(json_value_at("<html>", "/a").has_value());
    }

    TEST_CASE("a bad call, secret or set-up is refused with its line and the fix") {
        const std::string head = "process.comm = 'x'\ncommands.start = ['x']\n";
        const std::string exec = "commands.exec = ['x', '{script}']\n";
        const std::vector<std::pair<std::string, std::string>> cases{
            {"commands.exec = {url = 'file:///x'}", "e.toml:3: 'url' is no HTTP address"},
            {"commands.exec = {url = 'http://h', json = '{a: 1}'}", "e.toml:3: 'json' is not JSON"},
            {"commands.exec = {url = 'http://h', method = 'PSOT'}", "did you mean 'POST'?"},
            {"commands.exec = {url = 'http://h/{vm}'}", "unknown placeholder 'vm'"},
            {"commands.exec = {url = 'http://h'}", "never runs the workload"},
            {exec + "commands.ready = {url = 'http://h', keep.id = '/x'}", "e.toml:4: 'id' cannot"},
            {exec + "commands.ready = {url = 'http://h', keep.vm = 'x'}", "is a JSON pointer"},
            {"secrets.key.variable = 'K'\ncommands.exec = ['x', '{script}', '{key}']",
             "e.toml:4: unknown placeholder 'key'"},
            {exec + "secrets.key.variable = 'A=B'", "e.toml:4: a variable's name"},
            {exec + "files.'../x' = 'text'", "e.toml:4: '../x' is no name"},
            {exec + "setups.a.values.dir = []", "e.toml:4: 'dir' cannot name a placeholder"}};
        for (const auto& each : cases) {
            CHECK_CONTAINS(refusal([&] { parse_engine_file({"e.toml", head + each.first}); }),
                           each.second);
        }
        CHECK_CONTAINS(refusal([] { load_engine("qemu@tpa"); }), "did you mean 'tap'?");
    }

    TEST_CASE("every shipped set-up loads") {
        for (const std::string& name : shipped_names("engines")) {
            for (const std::string& setup : load_engine(name).setups) {
                const std::string whole = fmt::format("{}@{}", name, setup);
                CHECK(load_engine(whole).name == whole);
            }
        }
    }

    TEST_CASE("binaries are found by name, and a stray one is refused") {
        const Scratch scratch;
        std::vector engines{load_engine("microsandbox")};
        const std::string own = scratch.write("mine", "", 0755);
        const std::string library = scratch.write("libkrunfw.so.5", "");
        scratch.write("msb", "", 0755);
        CHECK(assign_binaries(engines, {"msb=" + own, scratch / ""}) ==
              std::vector<Binary>{{"msb", own}, {"libkrunfw", library}});
        CHECK_CONTAINS(refusal([&] { assign_binaries(engines, {"mbs=" + own}); }),
                       "did you mean 'msb'?");
        CHECK_CONTAINS(refusal([&] { assign_binaries(engines, {"msb=" + library}); }),
                       "not executable");
        CHECK_CONTAINS(refusal([&] { assign_binaries(engines, {scratch / "absent"}); }),
                       "no such file");
    }
}
} // namespace stackrig::test
