#include "policies/export.hpp"

#include "host/overloaded.hpp"
#include "layers/capabilities.hpp"
#include "layers/syscalls.hpp"
#include "policies/document.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <seccomp.h>

namespace stackrig {
namespace {

Strings oci_architectures() {
    const std::map<std::uint32_t, std::string> names{{SCMP_ARCH_X86_64, "SCMP_ARCH_X86_64"},
                                                     {SCMP_ARCH_X86, "SCMP_ARCH_X86"},
                                                     {SCMP_ARCH_X32, "SCMP_ARCH_X32"},
                                                     {SCMP_ARCH_AARCH64, "SCMP_ARCH_AARCH64"},
                                                     {SCMP_ARCH_ARM, "SCMP_ARCH_ARM"}};
    Strings listed;
    for (const std::uint32_t arch : host_architectures()) {
        if (names.contains(arch)) {
            listed.push_back(names.at(arch));
        }
    }
    return listed;
}

std::string seccomp_keys(const SeccompRule& rule) {
    const Strings calls(rule.calls.begin(), rule.calls.end());
    return fmt::format("{} = {}\naction = \"{}\"\n",
                       rule.list == SeccompRule::List::allow ? "allow" : "deny", toml_list(calls),
                       rule.action_name());
}

template <typename LsmRule>
std::string lsm_keys(const char* key, const std::string& label, const LsmRule& rule) {
    return fmt::format("{} = {}\n", key, toml_quote(label)) +
           (rule.probe.empty() ? "" : "probe = " + toml_quote(rule.probe) + "\n") +
           (rule.source ? "file = " + toml_quote(rule.source->name) + "\n" : "");
}

} // namespace

std::string oci_seccomp_profile(const SeccompRule& rule) {
    const bool allow = rule.list == SeccompRule::List::allow;
    const std::array actions{"SCMP_ACT_ERRNO", "SCMP_ACT_KILL_PROCESS", "SCMP_ACT_KILL_THREAD",
                             "SCMP_ACT_LOG"};
    const std::string refusal = actions.at(static_cast<std::size_t>(rule.action));
    const bool with_errno = rule.action == SeccompRule::Action::error;

    Strings names = on_this_host(rule.calls);
    auto entries = nlohmann::json::array();
    if (rule.clone3_gets_enosys()) {
        std::erase(names, "clone3");
        entries.push_back(
            {{"names", Strings{"clone3"}}, {"action", "SCMP_ACT_ERRNO"}, {"errnoRet", ENOSYS}});
    }
    nlohmann::json listed{{"names", names}, {"action", allow ? "SCMP_ACT_ALLOW" : refusal}};
    nlohmann::json profile{{"defaultAction", allow ? refusal : "SCMP_ACT_ALLOW"},
                           {"architectures", oci_architectures()}};
    if (with_errno) {
        (allow ? profile["defaultErrnoRet"] : listed["errnoRet"]) = rule.error_number;
    }
    if (!names.empty()) {
        entries.push_back(listed);
    }
    profile["syscalls"] = entries;
    return profile.dump(2) + "\n";
}

std::string policy_table(const Rule& rule) {
    const std::string keys = std::visit(
        Overloaded{
            [](const SeccompRule& r) { return seccomp_keys(r); },
            [](const AppArmorRule& r) { return lsm_keys("profile", r.profile, r); },
            [](const SELinuxRule& r) { return lsm_keys("context", r.context, r); },
            [](const UserNsRule& r) { return "map = " + toml_quote(r.map_name()) + "\n"; },
            [](const CapDropRule& r) {
                return "keep = " + toml_list(capability_names(~r.dropped)) + "\n";
            },
            [](const NoNewPrivsRule&) { return std::string(); },
            [](const PidsMaxRule& r) { return fmt::format("max = {}\n", r.max); },
        },
        rule);
    return "[" + name_of(layer_of(rule)) + "]\n" + keys;
}

} // namespace stackrig
