#include "search/learned_domain.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// Permissions of a class that programs use together. Any of `seen` brings all of `brought`.
struct Kin {
    const char* kinds;
    const char* seen;
    const char* brought;
};

constexpr auto kin_permissions = std::to_array<Kin>({
    {"file", "read", "getattr ioctl lock map open"},
    {"file", "append write", "append getattr ioctl lock open"},
    {"file", "create", "append getattr ioctl lock open read rename setattr unlink write"},
    {"dir", "search", "getattr"},
    {"dir", "read", "getattr ioctl lock open search"},
    {"dir", "add_name", "getattr open read remove_name search write"},
    {"dir", "create", "rename rmdir setattr"},
    {"lnk_file", "read", "getattr"},
    {"chr_file fifo_file", "read write", "getattr ioctl open"},
    {"tcp_socket udp_socket unix_stream_socket unix_dgram_socket", "create accept",
     "getattr getopt ioctl read setopt shutdown write"},
    {"process", "sigchld sigkill signal", "sigchld signull"},
});

SELinuxRule domain_with(const std::string& name, const std::string& statements) {
    const std::string text = fmt::format(
        "; Learned by stackrig. Each comment says what the rule was first needed for.\n"
        "(type {0}_t)\n(typeattributeset domain ({0}_t))\n(roletype system_r {0}_t)\n\n"
        "; The ways in: from systemd, an administrator's shell, an unconfined service, and a\n"
        "; container engine.\n"
        "(typeattribute {0}_launcher)\n(typeattributeset {0}_launcher (init_t initrc_t))\n"
        "(optional {0}_from_shell (typeattributeset {0}_launcher (unconfined_t))\n"
        "  (roleallow unconfined_r system_r))\n"
        "(optional {0}_from_unconfined\n"
        "  (typeattributeset {0}_launcher (unconfined_domain_type)))\n"
        "(optional {0}_from_runtime\n"
        "  (typeattributeset {0}_launcher (container_runtime_domain)))\n"
        "(optional {0}_from_engine\n"
        "  (typeattributeset {0}_launcher (container_engine_system_domain)))\n"
        "(allow {0}_launcher {0}_t (process (all)))\n"
        "(allow {0}_launcher {0}_t (process2 (nnp_transition nosuid_transition)))\n"
        "(allow {0}_launcher {0}_t (key (all)))\n"
        "; systemd makes the sockets of a socket-activated service under that service's label.\n"
        "(allow init_t {0}_t (tcp_socket (all)))\n(allow init_t {0}_t (udp_socket (all)))\n"
        "(allow init_t {0}_t (unix_stream_socket (all)))\n"
        "(allow init_t {0}_t (unix_dgram_socket (all)))\n\n{1}",
        name, statements);
    return {.context = fmt::format("system_u:system_r:{}_t:s0", name),
            .source = LsmSource{name + ".cil", text}};
}

} // namespace

SELinuxRule permissive_domain(const std::string& name) {
    // A stock policy gives an administrator no access to the audit stream.
    return domain_with(
        name, fmt::format("(typepermissive {0}_t)\n"
                          "(optional {0}_log\n"
                          "  (allow unconfined_domain_type self (capability2 (audit_read))))\n",
                          name));
}

SELinuxRule learned_domain(const std::string& name, const Needs& denials) {
    struct Allowed {
        std::set<std::string> permissions;
        std::string reason;
    };
    std::map<std::pair<std::string, std::string>, Allowed> rules;
    for (const auto& [denial, reason] : denials) {
        const Strings parts = split(denial, ": ");
        Allowed& allowed =
            rules.try_emplace({parts.at(0), parts.at(1)}, Allowed{{}, reason}).first->second;
        allowed.permissions.insert(parts.at(2));
        for (const Kin& kin : kin_permissions) {
            if (has(split(kin.kinds), parts[1]) && has(split(kin.seen), parts[2])) {
                std::ranges::copy(split(kin.brought),
                                  std::inserter(allowed.permissions, allowed.permissions.end()));
            }
        }
    }
    std::string statements;
    for (const auto& [object, allowed] : rules) {
        const std::string rule = fmt::format("(allow {}_t {} ({} ({})))", name, object.first,
                                             object.second, join(allowed.permissions, " "));
        // A host where it is deployed lacks the rig's own domains.
        statements += fmt::format(
            "{} ; {}\n",
            object.first.starts_with("stackrig_")
                ? fmt::format("(optional {}_{}_{} {})", name, object.first, object.second, rule)
                : rule,
            allowed.reason);
    }
    SELinuxRule rule = domain_with(name, statements);
    rule.probe = contains(statements, " shadow_t ") ? "" : "/etc/shadow";
    return rule;
}

} // namespace stackrig
