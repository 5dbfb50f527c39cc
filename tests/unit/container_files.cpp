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
        CHECK_CONTAINS(
            parse_any_policy({"a.yaml", sample("deployment.yaml")}).application->if_not_run.at(0),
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

    TEST_CASE("containers: a containers.conf keeps the user's own words") {
        CHECK(
            handed_on("a.conf", "[containers]\npids_limit = 64\n"
                                "default_capabilities = ['KILL', {append = true}]\n") ==
            Strings{"pids-max: pids_limit=64", R"(default_capabilities=["KILL",{"append"=true}])"});
    }

    TEST_CASE("containers: a security field that cannot be applied is named") {
        for (const auto& [name, text, key] : std::vector<std::array<std::string, 3>>{
                 {"a.yaml", pod_with("runAsUsr: 5"), "runAsUsr"},
                 {"a.yaml", pod_with("runAsUser: 5", "hostUser: false"), "hostUser"},
                 {"a.yaml", pod_with("capabilities: {drop: [NET_RAV]}"), "capabilities"},
                 {"a.yaml",
                  pod_with("seccompProfile: {type: Localhost, localhostProfile: none.json}"),
                  "seccompProfile"},
                 {"a.conf", "[containers]\nnetns = 'host'", "netns"},
                 {"a.json", R"({"ociVersion": "1", "process": {"noNewPrivilege": true}})",
                  "noNewPrivilege"}}) {
            CHECK_MESSAGE(has(handed_on(name, text), "cannot " + key), text);
        }
    }

    TEST_CASE("containers: with several, the rig asks which") {
        const std::string pod = pod_with("runAsUser: 1", "initContainers: [{name: b}]");
        CHECK_CONTAINS(container_refusal("a.yaml", pod), "Pod/b, Pod/a");
        CHECK(handed_on("a.yaml", pod, "a").size() == 1);
        CHECK_CONTAINS(refusal([&] { handed_on("a.yaml", pod, "b"); }), "no security field");
    }

    TEST_CASE("containers: a mask in YAML may take all 64 bits") {
        const std::string text = R"({"value":18446744073709551614})";
        CHECK(json_of_profile(parse_yaml(text, "a").at(0)) == text);
    }

    TEST_CASE("containers: a mistake in YAML is refused with its line") {
        std::string bomb = "services:\n  a: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
        for (int i = 1; i < 9; ++i) {
            bomb += fmt::format("  b{0}: &a{0} [{1}]\n", i,
                                join(Strings(10, fmt::format("*a{}", i - 1)), ", "));
        }
        for (const auto& [text, message] : std::vector<std::array<std::string, 2>>{
                 {bomb, "over 100000 values"},
                 {"services: " + std::string(200, '['), "a.yaml:1: it nests over 128"},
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
        const std::string clean = sample("deployment.yaml");
        for (const std::string& saved :
             {"\xEF\xBB\xBF" + replace_all(clean, "\n", "\r\n"), "# mine\n\n" + clean + "\n\n",
              replace_all(clean, "\n", "  \n"), trim(clean)}) {
            CHECK(handed_on("a.yaml", saved) == handed_on("a.yaml", clean));
            CHECK(handed_on("no-extension", saved) == handed_on("a.yaml", clean));
        }
    }

    TEST_CASE("containers: the fragments that tighten writes read back as their rules") {
        const Scratch scratch;
        scratch.write("seccomp.json", read_input(docker_profile));
        const std::vector<Rule> rules{SeccompRule{}, apparmor_rule("a"), NoNewPrivsRule{},
                                      CapDropRule{*capability_named("KILL")}};
        const std::vector<Policy> read =
            load_policies({scratch.write("a.yaml", pod_fragment(rules))}).policies;
        REQUIRE(read.size() == rules.size());
        CHECK(std::get<CapDropRule>(read.back().rule).dropped == capability_named("KILL"));
        CHECK(read.back().origin.doubt.empty());
        CHECK_CONTAINS(pod_fragment({CapDropRule{all_capabilities() & ~*capability_named("KILL")}}),
                       R"({"drop": ["ALL"], "add": ["KILL"]})");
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
