#include "policies/containers/container_policy.hpp"

#include "host/error.hpp"
#include "host/lsm.hpp"
#include "host/text.hpp"
#include "layers/capabilities.hpp"
#include "policies/containers/readers.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// As JSON, which is YAML too. A pod's runtime ignores a name that starts with CAP_.
std::string list_of(CapabilitySet set) {
    return set == all_capabilities() ? R"(["ALL"])"
                                     : replace_all(toml_list(capability_names(set)), "CAP_", "");
}

/// What to drop and to add. It says ALL where adding the rest back can grant nothing new.
std::pair<std::string, std::string> capability_lists(const CapDropRule& rule) {
    const CapabilitySet kept = all_capabilities() & ~rule.dropped;
    return (kept & ~usual_container_capabilities()) == 0
               ? std::pair(list_of(all_capabilities()), kept == 0 ? "" : list_of(kept))
               : std::pair(list_of(rule.dropped), "");
}

} // namespace

std::string compose_fragment(const std::vector<Rule>& rules) {
    std::string keys;
    Strings options;
    for (const Rule& rule : rules) {
        std::visit(
            Overloaded{
                [&](const SeccompRule&) { options.emplace_back("seccomp=seccomp.json"); },
                [&](const AppArmorRule& r) { options.push_back("apparmor=" + r.profile); },
                [&](const SELinuxRule& r) {
                    options.push_back("label=type:" + selinux_type(r.context));
                },
                [&](const UserNsRule& r) {
                    keys += fmt::format("    userns_mode: \"auto:size={1},uidmapping=0:{0}:{1},"
                                        "gidmapping=0:{0}:{1}\"\n",
                                        r.range().outside, r.range().count);
                },
                [&](const CapDropRule& r) {
                    const auto [drop, add] = capability_lists(r);
                    keys += "    cap_drop: " + drop + "\n" +
                            (add.empty() ? "" : "    cap_add: " + add + "\n");
                },
                [&](const NoNewPrivsRule&) { options.emplace_back("no-new-privileges:true"); },
                [&](const PidsMaxRule& r) { keys += fmt::format("    pids_limit: {}\n", r.max); },
                [](const SettingsRule&) {},
            },
            rule);
    }
    keys += options.empty() ? "" : "    security_opt:\n";
    for (const std::string& option : options) {
        keys += "      - " + toml_quote(replace_all(option, "$", "$$")) + "\n";
    }
    return "services:\n  sandbox:\n" + keys;
}

std::string pod_field(const Rule& rule, const std::string& profile) {
    const auto in_context = [](const std::string& field) {
        return pod_container + "/securityContext/" + field;
    };
    const auto local = [](const std::string& name) {
        return R"({"type": "Localhost", "localhostProfile": )" + toml_quote(name) + "}";
    };
    return std::visit(
        Overloaded{
            [&](const SeccompRule&) { return in_context("seccompProfile=" + local(profile)); },
            [&](const AppArmorRule& r) {
                return in_context("appArmorProfile=" + local(r.profile));
            },
            [&](const SELinuxRule& r) {
                return in_context(R"(seLinuxOptions={"type": )" +
                                  toml_quote(selinux_type(r.context)) + "}");
            },
            [](const UserNsRule&) { return std::string("/spec/hostUsers=false"); },
            [&](const CapDropRule& r) {
                const auto [drop, add] = capability_lists(r);
                return add.empty() ? in_context("capabilities/drop=" + drop)
                                   : in_context(R"(capabilities={"drop": )" + drop +
                                                R"(, "add": )" + add + "}");
            },
            [&](const NoNewPrivsRule&) { return in_context("allowPrivilegeEscalation=false"); },
            [](const PidsMaxRule&) -> std::string { throw Error("a pod has no pids limit"); },
            [](const SettingsRule&) -> std::string { throw Error("a pod has no such settings"); },
        },
        rule);
}

std::string pod_fragment(const std::vector<Rule>& rules) {
    std::string of_pod;
    std::string of_container;
    for (const Rule& rule : rules) {
        std::string field = pod_field(rule, "seccomp.json");
        if (contains(field, "/drop=")) {
            field = replace_all(field, "/drop=", R"(={"drop": )") + "}";
        }
        const auto equals = field.find('=');
        const auto start = field.rfind('/', equals) + 1;
        const std::string line =
            field.substr(start, equals - start) + ": " + field.substr(equals + 1) + "\n";
        if (field.starts_with(pod_container)) {
            of_container += "        " + line;
        } else {
            of_pod += "  " + line;
        }
    }
    return "apiVersion: v1\nkind: Pod\nspec:\n" + of_pod + "  containers:\n    - name: sandbox\n" +
           (of_container.empty() ? "" : "      securityContext:\n" + of_container);
}

} // namespace stackrig
