#include "engines/engine_file.hpp"
#include "layers/capabilities.hpp"
#include "matrices/matrix_file.hpp"
#include "matrices/plan.hpp"
#include "policies/policy_file.hpp"
#include "tests/support/support.hpp"

namespace stackrig::test {
TEST_SUITE("unit") {

    TEST_CASE("a bad policy is refused with its file, its line and the fix") {
        const std::vector<std::pair<std::string, std::string>> cases{
            {"\n[secomp]", "p.toml:2: unknown layer 'secomp'; did you mean 'seccomp'?"},
            {"[seccomp]\ndenny = []", "p.toml:2: unknown key 'denny'; did you mean 'deny'?"},
            {"[seccomp]\ndeny = [\n'ptrace',\n'mounnt']",
             "p.toml:4: unknown syscall 'mounnt'; did you mean 'mount'?"},
            {"[seccomp]\ndeny = ['@mont']",
             "p.toml:2: unknown group '@mont'; did you mean '@mount'?"},
            {"[seccomp]\ndeny = ['bpf']\naction = 'EPREM'", "p.toml:3: unknown action 'EPREM'"},
            {"[seccomp]\ndeny = []", "p.toml:2: the list forbids no syscall"},
            {"[seccomp]\ndeny = ['bpf']\nallow = ['read']", "either 'allow' or 'deny'"},
            {"[cap-drop]\ndrop = ['CAP_SYS_ADMN']",
             "p.toml:2: unknown capability 'CAP_SYS_ADMN'; did you mean 'CAP_SYS_ADMIN'?"},
            {"[cap-drop]\ndrop = []", "drops no capability"},
            {"[cap-drop]\ndrop = ['kill']\nregained = ['kill']", "p.toml:3: 'regained' has every"},
            {"[pids-max]\nmax = '5'", "p.toml:2: 'max' has the wrong type; write a whole number"},
            {"[pids-max]\nmax = 0", "p.toml:2: 'max' is 0; write a number from 1"},
            {"[pids-max]", "p.toml:1: [pids-max] lacks the key 'max'"},
            {"[user-ns]\nmap = 'shift'", "did you mean 'shifted'?"},
            {"[apparmor]\nprofile = \"a\\nExecStart=x\"", "p.toml:2: a label may hold no blank"},
            {"[selinux]\ncontext = 'x_t'", "a context is user:role:type:level"},
            {"no-new-privs = true", "p.toml:1: 'no-new-privs' has the wrong type"},
            {"format = 2\n[no-new-privs]", "p.toml:1: this stackrig reads format 1"},
            {"[pids-max\n", "p.toml:1:"},
            {"", "p.toml:1: the file names no layer"},
        };
        for (const auto& each : cases) {
            CHECK_CONTAINS(refusal([&] { parse_policy_file({"p.toml", each.first}); }),
                           each.second);
        }
    }

    TEST_CASE("a policy reads the same with a BOM, CRLF and capabilities in any spelling") {
        const auto table = [](const std::string& text) {
            return policy_table(parse_policy_file({"p.toml", text}).policies.at(0).rule);
        };
        CHECK(table("\xEF\xBB\xBF# note\r\n[cap-drop]\r\nkeep = ['chown', 'Cap_Kill']\r\n") ==
              "[cap-drop]\nkeep = [\"CAP_CHOWN\", \"CAP_KILL\"]\n");
    }

    TEST_CASE("clone3 gets ENOSYS unless the user names it with an action") {
        const auto spared = [](const std::string& keys) {
            const Rule rule =
                parse_policy_file({"p.toml", "[seccomp]\n" + keys}).policies.at(0).rule;
            return std::get<SeccompRule>(rule).clone3_gets_enosys();
        };
        CHECK(spared("deny = ['clone3']"));
        CHECK(spared("deny = ['@process']\naction = 'EPERM'"));
        CHECK(spared("allow = ['read']\naction = 'kill'"));
        CHECK_FALSE(spared("deny = ['clone3']\naction = 'EPERM'"));
    }

    TEST_CASE("every shipped file loads, and the shipped policies cover all seven layers") {
        for (const std::string& name : shipped_names("engines")) {
            CHECK(load_engine(name).name == (name == "e2b-orchestrator" ? "e2b" : name));
        }
        for (const std::string& matrix : shipped_names("matrices")) {
            for (const std::string& policy : shipped_names("policies")) {
                Request request;
                request.policies = {policy};
                request.layers = layer_names;
                apply_matrix(request, matrix);
                CHECK(make_plan(request).layers.size() == all_layers.size());
            }
        }
    }

    TEST_CASE("a bad engine file is refused with its file, its line and the fix") {
        const std::string run = "[commands]\nrun = ['x', '{workload}']\n";
        const std::string whole = run + "[process]\ninit = true\n";
        const std::vector<std::pair<std::string, std::string>> cases{
            {"[commands]\nrun = ['x', '{worklod}']",
             "e.toml:2: unknown placeholder 'worklod'; did you mean 'workload'?"},
            {"[commands]\nrun = ['x']", "e.toml:2: the command never runs the workload"},
            {"[commands]\nrun = 'x {workload}'", "e.toml:2: 'run' has the wrong type"},
            {"[commands]\nrun = ['x {workload}']", "make it a word of its own"},
            {"[commands]\nstart = ['x']", "give either 'run', or 'start' and 'exec'"},
            {run, "lacks the key 'process'"},
            {run + "[process]\n", "e.toml:3: say which is the engine process"},
            {whole + "[[route]]\nkind = 'lunch'",
             "e.toml:6: unknown kind of route 'lunch'; did you mean 'launch'?"},
            {whole + "[[route]]\nkind = 'flags'", "add {options}"},
            {whole + "[[route]]\nkind = 'unit'\nunit = '../x.service'",
             "e.toml:7: '../x.service' is no unit"},
            {whole + "[[route]]\nkind = 'launch'\n[[route]]\nkind = 'launch'",
             "two routes are called"},
        };
        for (const auto& each : cases) {
            CHECK_CONTAINS(refusal([&] { parse_engine_file({"e.toml", each.first}); }),
                           each.second);
        }
    }

    TEST_CASE("what fills a placeholder stays text") {
        const Values values{{"id", {"{dir} $x"}}, {"dir", {"D"}}, {"options", {"-a", "b c"}}};
        CHECK(expand({"{options}", "n={id}/{dir}", "${dir}", "{{.Name}}"}, values) ==
              Strings{"-a", "b c", "n={dir} $x/D", "${dir}", "{{.Name}}"});
    }

    TEST_CASE("a matrix file names files beside it, and the command line wins over it") {
        const Scratch scratch;
        const std::string matrix =
            scratch.write("m.toml", "engines = ['runc', 'own.toml']\nlayers = ['seccomp']\n");
        Request request;
        request.layers = {"pids-max"};
        apply_matrix(request, matrix);
        CHECK(request.engines == Strings{"runc", scratch / "own.toml"});
        CHECK(request.layers == Strings{"pids-max"});
        const std::string bad = scratch.write("bad.toml", "\nengines = ['runk']\n");
        CHECK_CONTAINS(refusal([&] { apply_matrix(request, bad); }),
                       "bad.toml:2: unknown engine 'runk'");
    }
}
} // namespace stackrig::test
