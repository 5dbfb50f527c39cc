#include "host/files.hpp"
#include "layers/capabilities.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <algorithm>

namespace stackrig {
namespace {

const Strings conf_security =
    split("apparmor_profile cgroupns cgroups default_capabilities default_sysctls devices ipcns "
          "keyring label label_users pidns pids_limit privileged read_only seccomp_profile userns "
          "utsns");

const Strings rest_of_conf =
    split("annotations base_hosts_file cgroup_conf container_name_as_hostname default_ulimits "
          "dns_options dns_searches dns_servers env env_host host_containers_internal_ip "
          "http_proxy init init_path interface_name log_driver log_path log_size_max log_tag "
          "mounts netns no_hosts oom_score_adj prepare_volume_on_create shm_size tz umask volumes");

/// JSON is TOML too, but for the tables in a list, such as {append = true}.
std::string toml_of(const Node& node) {
    Strings parts;
    if (node.is_table()) {
        for (const Node& member : node.members()) {
            parts.push_back(toml_quote(member.key()) + "=" + toml_of(member));
        }
        return "{" + join(parts, ",") + "}";
    }
    if (const auto* items = std::get_if<std::vector<Node>>(&node.value())) {
        std::ranges::transform(*items, std::back_inserter(parts), toml_of);
        return "[" + join(parts, ",") + "]";
    }
    if (std::holds_alternative<std::monostate>(node.value())) {
        node.fail("'" + node.key() + "' has the wrong type; write it as containers.conf(5) says");
    }
    return json_of(node);
}

void read_default_capabilities(const Node& member, const ContainerField& field,
                               ContainerPolicy& policy) {
    Strings names;
    bool appends = false;
    for (const Node& item : member.list()) {
        if (item.is_table()) {
            appends = item.flag_at("append");
        } else {
            names.push_back(item.text());
        }
    }
    const CapabilitySet dropped = all_capabilities() & ~policy.capabilities(field, names);
    if (appends || dropped == 0) {
        policy.pass_on(field);
    } else {
        policy.ask(CapDropRule{dropped}, field);
    }
}

void read_conf_key(const Node& member, const fs::path& file, ContainerPolicy& policy) {
    const std::string& key = member.key();
    ContainerField field = field_of(member);
    if (key == "netns" && field.value == "\"host\"") {
        policy.cannot_apply(field, "it gives the container the host's network, and the rig's "
                                   "containers have none; take it out to check the rest");
        return;
    }
    if (!has(conf_security, key)) {
        policy.leave_out(field, rest_of_conf, conf_security);
        return;
    }
    field.lines = {key + "=" + toml_of(member)};
    const bool is_set = !member.is_blank() && field.value != "false";
    if (key == "default_capabilities") {
        read_default_capabilities(member, field, policy);
    } else if (key == "pids_limit") {
        policy.ask_limit(field, member.integer(-1, kernel_pid_limit));
    } else if (key == "apparmor_profile" && is_set) {
        policy.ask_profile(field, member.text());
    } else if (key == "seccomp_profile" && is_set && member.text() != "unconfined") {
        if (!policy.ask_filter_in(file.parent_path() / member.text())) {
            member.fail("there is no profile " + printable(member.text()) + "; check its path");
        }
    } else if (key == "userns" && is_set && starts_with_any(member.text(), {"auto", "nomap"})) {
        policy.ask(UserNsRule{UserNsRule::Map::shifted}, field);
    } else if (key == "privileged" && is_set) {
        policy.grant_privilege(field);
    } else {
        policy.pass_on(field, {key == "read_only" && is_set ? Promise::Kind::read_only_root
                                                            : Promise::Kind::none});
    }
}

} // namespace

PolicyFile parse_containers_conf(const Source& source) {
    const Node root = parse_toml(plain_text(source), source.file);
    ContainerPolicy policy(Origin::Form::containers_conf, source.file);
    for (const Node& table : root.members()) {
        if (table.key() != "containers") {
            policy.leave_out(field_of(table),
                             split("engine network secrets machine farms podmansh configmaps"),
                             {"containers"});
        }
    }
    for (const Node& member : root.members_at("containers")) {
        read_conf_key(member, source.file, policy);
    }
    for (const fs::path& drop_in : list_directory(source.file.string() + ".d")) {
        if (drop_in.extension() == ".conf") {
            policy.cannot_merge(drop_in);
        }
    }
    if (const Node* runtime = root.below({"engine", "runtime"})) {
        policy.choose_runtime("--runtime=" + runtime->text());
    }
    return policy.finish();
}

} // namespace stackrig
