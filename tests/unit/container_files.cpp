#include "engines/engine.hpp"
#include "engines/engine_file.hpp"
#include "layers/capabilities.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/document.hpp"
#include "policies/policy_file.hpp"
#include "tests/support/support.hpp"

#include <fmt/format.h>

namespace stackrig::test {
namespace {

std::string sample(const std::string& name) {
    return read_input(SOURCE_FOLDER "/tests/data/" + name);
}

/// "LAYER: LINES" for each policy, and "cannot KEY" for what is not applied.
Strings handed_on(const std::string& name, const std::string& text,
                  const std::string& container = {}) {
    Strings all;
    for (const Policy& policy : parse_any_policy({name, text}, container).policies) {
        const auto* others = std::get_if<SettingsRule>(&policy.rule);
        if (others == nullptr) {
            all.push_back(name_of(policy.layer()) + ": " + join(policy.origin.lines, " "));
            continue;
        }
        for (const OtherSetting& each : others->settings) {
            all.push_back(each.kind == OtherSetting::Kind::impossible ? "cannot " + each.key
                                                                      : join(each.lines, " "));
        }
    }
    return all;
}

std::string pod_with(const std::string& of_container, const std::string& of_pod = {}) {
    return "apiVersion: v1\nkind: Pod\nspec:\n  " + of_pod +
           "\n  containers:\n  - name: a\n    securityContext: {" + of_container + "}\n";
}

std::string container_refusal(const std::string& name, const std::string& text) {
    return refusal([&] { parse_any_policy({name, text}); });
}

} // namespace

TEST_SUITE("unit") {

    TEST_CASE("containers: a Deployment gives its security fields as they are written") {
        const std::string context = "/spec/containers/0/securityContext/";
        CHECK(handed_on("a.yaml", sample("deployment.yaml")) ==
              Strings{R"(seccomp: /spec/securityContext/seccompProfile={"type":"RuntimeDefault"})",
                      "no-new-privs: " + context + "allowPrivilegeEscalation=false",
                      "cap-drop: " + context + R"(capabilities={"drop":["ALL"]})",
                      "/spec/securityContext/runAsUser=1000",
                      context + "readOnlyRootFilesystem=true"});
        CHECK_CONTAINS(parse_any_policy({"a.yaml", sample("deployment.yaml")}).warnings.at(0),
                       "left out: serviceAccountName, image");
    }

    TEST_CASE("containers: a container's field overrides its pod's, whichever is stricter") {
        CHECK(
            handed_on("a.yaml",
                      pod_with("seccompProfile: {type: Unconfined}",
                               "securityContext: {seccompProfile: {type: RuntimeDefault}}")) ==
            Strings{R"(/spec/containers/0/securityContext/seccompProfile={"type":"Unconfined"})"});
    }

    TEST_CASE("containers: what is known to keep a layer off is there to be said") {
        const Policy prefixed =
            parse_any_policy({"a.yaml", pod_with("capabilities: {drop: [CAP_NET_RAW]}")})
                .policies.at(0);
        CHECK(std::get<CapDropRule>(prefixed.rule).dropped == capability_named("NET_RAW"));
        CHECK_CONTAINS(prefixed.origin.lines.at(0), "CAP_NET_RAW");
        CHECK_CONTAINS(prefixed.origin.doubt, "write NET_RAW at a.yaml:7");
        CHECK_CONTAINS(
            parse_any_policy({"a.yaml", pod_with("privileged: true, capabilities: {drop: [ALL]}")})
                .policies.at(0)
                .origin.doubt,
            "privileged (a.yaml:7)");
    }

    TEST_CASE("containers: Compose, Quadlet and containers.conf keep the user's own words") {
        CHECK(handed_on("a.yaml", sample("compose.yaml")) ==
              Strings{"pids-max: --pids-limit=64",
                      "no-new-privs: --security-opt=no-new-privileges:true",
                      "cap-drop: --cap-drop=ALL --cap-add=NET_BIND_SERVICE", "--read-only",
                      "--user=1000:1000", "--user=1000:1000"});
        CHECK(handed_on("a.container", sample("web.container")) ==
              Strings{"no-new-privs: --security-opt=no-new-privileges", "pids-max: --pids-limit=64",
                      "cap-drop: --cap-drop=all --cap-add=CAP_NET_BIND_SERVICE", "--read-only",
                      "--user=1000"});
        CHECK(
            handed_on("a.conf", "[containers]\npids_limit = 64\n"
                                "default_capabilities = ['KILL', {append = true}]\n") ==
            Strings{"pids-max: pids_limit=64", R"(default_capabilities=["KILL",{"append"=true}])"});
    }

    TEST_CASE("containers: a security field that cannot be applied is named") {
        const std::string service = "services:\n  a:\n    pids_limit: 5\n    ";
        for (const auto& [name, text, key] : std::vector<std::array<std::string, 3>>{
                 {"a.yaml", pod_with("runAsUsr: 5"), "runAsUsr"},
                 {"a.yaml", pod_with("runAsUser: 5", "hostUser: false"), "hostUser"},
                 {"a.yaml", pod_with("capabilities: {drop: [NET_RAV]}"), "capabilities"},
                 {"a.yaml",
                  pod_with("seccompProfile: {type: Localhost, localhostProfile: none.json}"),
                  "seccompProfile"},
                 {"a.yaml", service + "cap_drop: ['${DROP}']", "cap_drop"},
                 {"a.yaml", service + "extends: {service: b}", "extends"},
                 {"a.yaml", service + "network_mode: host", "network_mode"},
                 {"a.yaml", service + "user: www", "user"},
                 {"a.yaml", service + "cap_dorp: [ALL]", "cap_dorp"},
                 {"a.container", "[Container]\nPodmanArgs=--privileged", "PodmanArgs"},
                 {"a.container", "[Service]\nNoNewPrivileges=yes", "NoNewPrivileges"},
                 {"a.container", "[Unit]\nDropCapability=all", "DropCapability"},
                 {"a.container", "[Service]\nExecPaths=/usr", "ExecPaths"},
                 {"a.yaml", service + "\ncap_drop: [ALL]", "cap_drop"},
                 {"a.conf", "[containers]\nnetns = 'host'", "netns"},
                 {"a.json", R"({"ociVersion": "1", "process": {"noNewPrivilege": true}})",
                  "noNewPrivilege"}}) {
            CHECK_MESSAGE(has(handed_on(name, text), "cannot " + key), text);
        }
    }

    TEST_CASE("containers: a file that the engine would merge in is not overlooked") {
        const Scratch scratch;
        fs::create_directory(scratch / "a.container.d");
        scratch.write("a.container.d/b.conf", "[Container]\nNoNewPrivileges=false\nPidsLimit=5\n");
        CHECK(handed_on(scratch / "a.container", "[Container]\nNoNewPrivileges=true\n") ==
              Strings{"pids-max: --pids-limit=5"});
        scratch.write("a.override.yml", "services: {}");
        CHECK(has(handed_on(scratch / "a.yaml", "services: {a: {pids_limit: 5}}"),
                  "cannot a.override.yml"));
    }

    TEST_CASE("containers: with several, the rig asks which") {
        const std::string two = "services:\n  web: {pids_limit: 1}\n  db: {pids_limit: 2}\n";
        CHECK_CONTAINS(container_refusal("a.yaml", two), "choose one with --container: web, db");
        CHECK(handed_on("a.yaml", two, "db") == Strings{"pids-max: --pids-limit=2"});
        const std::string pod = pod_with("runAsUser: 1", "initContainers: [{name: b}]");
        CHECK_CONTAINS(container_refusal("a.yaml", pod), "Pod/b, Pod/a");
        CHECK(handed_on("a.yaml", pod, "a").size() == 1);
        CHECK_CONTAINS(refusal([&] { handed_on("a.yaml", pod, "b"); }), "no security field");
    }

    TEST_CASE("containers: a mistake in YAML is refused with its line") {
        std::string bomb = "services:\n  a: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
        for (int i = 1; i < 9; ++i) {
            bomb += fmt::format("  b{0}: &a{0} [{1}]\n", i,
                                join(Strings(10, fmt::format("*a{}", i - 1)), ", "));
        }
        for (const auto& [text, message] : std::vector<std::array<std::string, 2>>{
                 {bomb, "over 100000 values"},
                 {"services: " + std::string(100, '['), "a.yaml:1: it nests over 32"},
                 {"services: &a {b: *a}", "a.yaml:1: this alias"},
                 {"services:\n  a: {}\n  a: {}", "a.yaml:3: 'a' is given twice"},
                 {"services:\n\ta: {}", "a.yaml:2: it is not YAML"},
                 {"services:\n  a: {{ .Values.a }}", "template"},
                 {pod_with("privileged: 'true'"), "a.yaml:7: 'privileged' has the wrong type"},
                 {pod_with("", "securityContext: {capabilities: {}}"), "a.yaml:4: a pod has no"},
                 {"apiVersion: a\nkind: D\nspec:\n  securityContext: {}\n"
                  "  template: {spec: {containers: [{name: a}]}}",
                  "a.yaml:4: 'securityContext' has no effect here"},
                 {"apiVersion: a\nkind: SeccompProfile\nmetadata: {name: a}\nspec:\n"
                  "  defaultAction: SCMP_ACT_ALOW",
                  "a.yaml:5: "}}) {
            CHECK_CONTAINS(container_refusal("a.yaml", text), message);
        }
    }

    TEST_CASE("containers: a file as people save it reads as the clean one") {
        for (const std::string name : {"deployment.yaml", "compose.yaml", "web.container"}) {
            const std::string clean = sample(name);
            for (const std::string& saved :
                 {"\xEF\xBB\xBF" + replace_all(clean, "\n", "\r\n"), "# mine\n\n" + clean + "\n\n",
                  replace_all(clean, "\n", "  \n"), trim(clean)}) {
                CHECK(handed_on(name, saved) == handed_on(name, clean));
                CHECK(handed_on("no-extension", saved) == handed_on(name, clean));
            }
        }
    }

    TEST_CASE("containers: the fragments that tighten writes read back as their rules") {
        const Scratch scratch;
        scratch.write("seccomp.json", read_input(docker_profile));
        const std::vector<Rule> rules{SeccompRule{}, apparmor_rule("a"), NoNewPrivsRule{},
                                      CapDropRule{*capability_named("KILL")}};
        for (const std::string& text : {pod_fragment(rules), compose_fragment(rules)}) {
            const std::vector<Policy> read =
                load_policies({scratch.write("a.yaml", text)}).policies;
            REQUIRE(read.size() == rules.size());
            CHECK(std::get<CapDropRule>(read.back().rule).dropped == capability_named("KILL"));
            CHECK(read.back().origin.doubt.empty());
        }
    }

    TEST_CASE("containers: --engine-arg takes the place of a default that it would clash with") {
        Engine docker = load_engine("docker");
        add_engine_arguments(docker, {"--volume=/a:/{b}", "--network", "bridge"});
        CHECK_FALSE(has(docker.run, "--network=none"));
        CHECK(docker.extra_words == Strings{"--volume=/a:/{b}", "--network", "bridge"});
        Engine runc = load_engine("runc");
        add_engine_arguments(runc, {"process.env=[A=b]"});
        CHECK(runc.extra_fields == Strings{R"(/process/env=["A=b"])"});
        CHECK_CONTAINS(refusal([&] { add_engine_arguments(runc, {"--debug"}); }), "config.json");
    }
}
} // namespace stackrig::test
