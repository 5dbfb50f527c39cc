#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// The keys whose values go to `docker run` as they are, with the flag of each.
const std::map<std::string, std::string> compose_flags{
    {"cgroup", "--cgroupns"}, {"device_cgroup_rules", "--device-cgroup-rule"},
    {"devices", "--device"},  {"group_add", "--group-add"},
    {"ipc", "--ipc"},         {"pid", "--pid"},
    {"sysctls", "--sysctl"},  {"userns_mode", "--userns"},
    {"uts", "--uts"}};

const Strings compose_security = split("cap_add cap_drop pids_limit privileged read_only runtime "
                                       "security_opt user userns_mode");

const Strings rest_of_service = split(
    "annotations attach blkio_config build cgroup_parent command configs container_name cpu_count "
    "cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset "
    "depends_on deploy develop dns dns_opt dns_search domainname entrypoint env_file environment "
    "expose external_links extra_hosts healthcheck hostname image init label_file labels links "
    "logging mac_address mem_limit mem_reservation mem_swappiness memswap_limit models "
    "network_mode networks oom_kill_disable oom_score_adj platform ports profiles pull_policy "
    "restart scale secrets shm_size stdin_open stop_grace_period stop_signal storage_opt tmpfs tty "
    "ulimits volumes volumes_from working_dir");

/// Compose takes a list, a map or one value for most keys.
Strings values_in(const Node& node) {
    Strings values;
    if (node.is_table()) {
        for (const Node& member : node.members()) {
            values.push_back(member.key() + "=" + scalar_text(member));
        }
    } else {
        for (const Node* item : node.tables()) {
            values.push_back(scalar_text(*item));
        }
    }
    return values;
}

ContainerField flags_for(const Node& node, const std::string& flag) {
    ContainerField field = field_of(node);
    for (const std::string& value : values_in(node)) {
        field.lines.push_back(std::string(flag).append("=").append(value));
    }
    return field;
}

/// It takes these in quotes too.
bool is_on(const Node& node) {
    const std::string word = lower_case(scalar_text(node));
    return has(split("true yes y on"), word) ||
           (!has(split("false no n off"), word) && node.flag());
}

class ServiceReader {
public:
    ServiceReader(const Node& service, const fs::path& file)
        : service_(service), file_(file), policy_(Origin::Form::compose, file, service.key()) {}

    PolicyFile read(const Node& root) {
        for (const Node& member : root.members()) {
            if (!member.key().starts_with("x-") &&
                !has(split("configs include models name networks secrets services version volumes"),
                     member.key())) {
                policy_.cannot_apply(field_of(member),
                                     "Compose has no such key at the top; move it into a service");
            }
        }
        if (const Node* limits = service_.below({"deploy", "resources", "limits"})) {
            limits->allow_keys({"cpus", "memory", "pids"});
        }
        for (const char* ending : {".override.yaml", ".override.yml"}) {
            policy_.cannot_merge(file_.parent_path() / file_.stem().concat(ending));
        }
        for (const Node& member : service_.members()) {
            if (!member.key().starts_with("x-") && is_settled(member)) {
                read_key(member);
            }
        }
        if (const Node* pids = service_.below({"deploy", "resources", "limits", "pids"})) {
            read_limit(*pids);
        }
        read_capabilities();
        return policy_.finish();
    }

private:
    bool is_settled(const Node& member) {
        const bool matters = !has(rest_of_service, member.key()) || member.key() == "network_mode";
        if (member.key() == "extends" || (matters && contains(json_of(member), "$"))) {
            policy_.cannot_apply(field_of(member), "its value comes from elsewhere; give what "
                                                   "`docker compose config` prints");
            return false;
        }
        return true;
    }

    void read_key(const Node& member) {
        const std::string& key = member.key();
        const std::string value = json_of(member);
        if (key == "security_opt") {
            for (const Node& option : member.list()) {
                read_option(option);
            }
        } else if (key == "pids_limit") {
            read_limit(member);
        } else if (key == "privileged" || key == "read_only") {
            read_switch(member);
        } else if (key == "user") {
            policy_.pass_on_user(flags_for(member, "--user"), scalar_text(member));
        } else if (key == "runtime") {
            policy_.choose_runtime("--runtime=" + member.text());
        } else if (key == "network_mode" && member.text() == "host") {
            policy_.cannot_share_network(field_of(member));
        } else if (compose_flags.contains(key) &&
                   starts_with_any(value, {"\"service:", "\"container:"})) {
            policy_.cannot_apply(field_of(member),
                                 "the rig starts no other container to share with");
        } else if (key == "userns_mode" && starts_with_any(member.text(), {"auto", "nomap"})) {
            policy_.ask(UserNsRule{UserNsRule::Map::shifted}, flags_for(member, "--userns"));
        } else if (compose_flags.contains(key)) {
            policy_.pass_on(flags_for(member, compose_flags.at(key)));
        } else if (has(split("use_api_socket gpus isolation credential_spec post_start pre_stop"),
                       key)) {
            policy_.cannot_apply(field_of(member), "it may give the container more power, in a way "
                                                   "that the rig cannot repeat");
        } else if (key != "cap_add" && key != "cap_drop") {
            policy_.leave_out(field_of(member), rest_of_service, compose_security);
        }
    }

    void read_switch(const Node& member) {
        ContainerField field = field_of(member);
        if (is_on(member) && member.key() == "privileged") {
            field.lines = {"--privileged"};
            policy_.pass_on_privileged(field);
        } else if (member.key() == "privileged") {
            field.lines = {"--privileged=false"};
            policy_.pass_on(field, {Promise::Kind::unprivileged});
        } else if (is_on(member)) {
            field.lines = {"--read-only"};
            policy_.pass_on(field, {Promise::Kind::read_only_root});
        }
    }

    void read_limit(const Node& node) {
        const auto quoted = parse_number<std::int64_t>(scalar_text(node));
        const Node number(node.place(), node.key(), quoted ? Node::Value(*quoted) : node.value());
        policy_.ask_limit(flags_for(node, "--pids-limit"), number.integer(-1, kernel_pid_limit));
    }

    void read_capabilities() {
        ContainerField both;
        std::map<std::string, Strings> names;
        for (const auto& [key, flag] :
             {std::pair{"cap_add", "--cap-add"}, {"cap_drop", "--cap-drop"}}) {
            if (const Node* list = service_.find(key); list && !contains(json_of(*list), "$")) {
                const Strings earlier = both.lines;
                both = flags_for(*list, flag);
                append(both.lines, earlier);
                names[key] = list->strings();
            }
        }
        policy_.ask_to_drop(both, names["cap_drop"], names["cap_add"]);
    }

    void read_option(const Node& option) {
        const std::string& text = option.text();
        const auto mark = text.find_first_of(":=");
        const std::string name = text.substr(0, mark);
        const std::string value = mark == std::string::npos ? "" : text.substr(mark + 1);
        const ContainerField field{
            "security_opt " + text, text, option.place(), {"--security-opt=" + text}};
        if (name == "no-new-privileges" &&
            has(split("1 t true"), lower_case(value.empty() ? "t" : value))) {
            policy_.ask(NoNewPrivsRule{}, field);
        } else if (name == "apparmor" && !value.empty()) {
            policy_.ask_profile(field, value);
        } else if (name == "label" && value.starts_with("type:")) {
            policy_.ask_domain(field, value.substr(value.find(':') + 1));
        } else if (name == "label" && value.starts_with("level:")) {
            policy_.pass_on(field,
                            {Promise::Kind::selinux_level, value.substr(value.find(':') + 1)});
        } else if (name != "seccomp" || value == "unconfined" || value == "builtin") {
            policy_.pass_on(field);
        } else if (!policy_.ask_filter_in(file_.parent_path() / value)) {
            option.fail("there is no profile " + printable((file_.parent_path() / value).string()) +
                        "; check its path, which starts from this file's directory");
        }
    }

    const Node& service_;
    const fs::path& file_;
    ContainerPolicy policy_;
};

} // namespace

PolicyFile parse_compose_file(const Node& root, const fs::path& file,
                              const std::string& container) {
    const Node& services = root.at("services");
    Strings names = mapped(services.members(), &Node::key);
    const std::size_t chosen = choose_container(names, container, services.place(), "service");
    return ServiceReader(services.members()[chosen], file).read(root);
}

} // namespace stackrig
