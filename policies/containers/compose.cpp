// A project, as `docker compose config` prints it.
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// The keys whose values go to `docker run` as they are, with the flag of each.
const std::map<std::string, std::string> compose_flags{
    {"cgroup", "--cgroupns"}, {"device_cgroup_rules", "--device-cgroup-rule"},
    {"devices", "--device"},  {"group_add", "--group-add"},
    {"ipc", "--ipc"},         {"network_mode", "--network"},
    {"pid", "--pid"},         {"sysctls", "--sysctl"},
    {"uts", "--uts"},         {"userns_mode", "--userns"}};

const Strings rest_of_service = split(
    "annotations attach blkio_config build cgroup_parent command configs container_name cpu_count "
    "cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpus cpuset "
    "depends_on deploy develop dns dns_opt dns_search domainname entrypoint env_file environment "
    "expose external_links extra_hosts healthcheck hostname image init label_file labels links "
    "logging mac_address mem_limit mem_reservation mem_swappiness memswap_limit models "
    "networks oom_kill_disable oom_score_adj platform ports profiles pull_policy "
    "restart scale secrets shm_size stdin_open stop_grace_period stop_signal storage_opt tmpfs tty "
    "ulimits volumes volumes_from working_dir");

/// Compose doubles each dollar sign that it prints.
std::string plain_value(const Node& node) {
    return replace_all(scalar_text(node), "$$", "$");
}

/// For a list, a map or one value.
Strings values_in(const Node& node) {
    if (node.is_table()) {
        return mapped(node.members(),
                      [](const Node& each) { return each.key() + "=" + plain_value(each); });
    }
    return mapped(node.tables(), [](const Node* item) {
        return item->is_table() ? item->text_or("source") + ":" + item->text_or("target") + ":" +
                                      item->text_or("permissions", "rwm")
                                : plain_value(*item);
    });
}

ContainerField flags_for(const Node& node, const std::string& flag) {
    ContainerField field = field_of(node);
    for (const std::string& value : values_in(node)) {
        field.lines.push_back(std::string(flag).append("=").append(value));
    }
    return field;
}

class ServiceReader {
public:
    ServiceReader(const Node& root, const Node& service, const Source& source)
        : root_(root), service_(service), source_(source),
          policy_(Origin::Form::compose, source.file, service.key()) {
        for (const Node& member : service_.members()) {
            if (!member.key().starts_with("x-")) {
                read_key(member);
            }
        }
        if (const Node* pids = service_.below({"deploy", "resources", "limits", "pids"})) {
            read_limit(*pids);
        }
        if (is_on_hosts_network(service_) && service_.text_or("network_mode") != "host") {
            policy_.grant({"network_mode", "host", service_.place(), {"--network=host"}}, true);
        }
        if (service_.below({"deploy", "resources", "reservations", "devices"}) != nullptr) {
            policy_.lifted().has_unknown_devices = true;
        }
        read_capabilities();
        read_application();
    }

    ContainerPolicy& policy() { return policy_; }
    /// The items of `security_opt` that harden it.
    [[nodiscard]] const Strings& hardening() const { return hardening_; }

private:
    /// By its own word, by a network of that name, or by another service's network.
    [[nodiscard]] bool is_on_hosts_network(const Node& service, std::size_t depth = 0) const {
        const std::string mode = service.text_or("network_mode");
        const Node* other = mode.starts_with("service:") && depth < most_named
                                ? root_.at("services").find(mode.substr(mode.find(':') + 1))
                                : nullptr;
        return mode == "host" || (other != nullptr && is_on_hosts_network(*other, depth + 1)) ||
               (service.find("networks") != nullptr &&
                std::ranges::any_of(root_.members_at("networks"), [&](const Node& network) {
                    return network.text_or("name") == "host" &&
                           service.at("networks").find(network.key()) != nullptr;
                }));
    }

    void read_key(const Node& member) {
        const std::string& key = member.key();
        if (key == "security_opt") {
            for (const Node& option : member.list()) {
                const std::string text = plain_value(option);
                if (policy_.read_option(
                        {"security_opt " + text, text, option.place(), {"--security-opt=" + text}},
                        source_.file.parent_path())) {
                    hardening_.push_back(option.text());
                }
            }
            if (service_.below({"deploy", "placement"}) != nullptr) {
                policy_.warn(member.place() +
                             ": this holds for `docker compose`; a Swarm drops security_opt");
            }
        } else if (key == "pids_limit") {
            read_limit(member);
        } else if (key == "privileged" && member.flag()) {
            policy_.grant_privilege({key, "true", member.place(), {"--privileged"}});
        } else if (key == "read_only" && member.flag()) {
            policy_.harden({key, "true", member.place(), {"--read-only"}},
                           {Promise::Kind::read_only_root});
        } else if (key == "user") {
            policy_.pass_on_user(flags_for(member, "--user"), plain_value(member));
        } else if (key == "oom_kill_disable" && member.flag()) {
            policy_.pass_on_unseen(field_of(member));
        } else if (key == "runtime") {
            policy_.choose_runtime("--runtime=" + member.text());
        } else if (compose_flags.contains(key)) {
            read_flag(member);
        } else if (key == "volumes_from" && contains(json_of(member), "\"container:")) {
            policy_.cannot_share(field_of(member));
        } else if (!has(split("cap_add cap_drop privileged read_only"), key)) {
            if (has(rest_of_service, key)) {
                policy_.leave_out(field_of(member), rest_of_service, {});
            } else {
                policy_.cannot_apply(field_of(member), "it may give the container more power, in a "
                                                       "way that the rig cannot repeat");
                policy_.application().shared.push_back(key + " (" + member.place() + ")");
            }
        }
    }

    void read_flag(const Node& member) {
        const std::string& key = member.key();
        const ContainerField field = flags_for(member, compose_flags.at(key));
        const std::string value = join(values_in(member), " ");
        if (value.starts_with("container:")) {
            policy_.cannot_share(field);
        } else if (key == "network_mode" && value != "host") {
            return;
        } else if (value.starts_with("service:")) {
            policy_.pass_on_unseen(field_of(member));
        } else if (key == "userns_mode" && starts_with_any(value, {"auto", "nomap"})) {
            policy_.ask(UserNsRule{UserNsRule::Map::shifted}, field);
        } else {
            policy_.grant(field, value == "host" || key.starts_with("device"));
        }
    }

    void read_limit(const Node& node) {
        policy_.ask_limit(flags_for(node, "--pids-limit"), node.integer(-1, kernel_pid_limit));
    }

    void read_capabilities() {
        ContainerField both;
        std::map<std::string, Strings> names;
        for (const auto& [key, flag] :
             {std::pair{"cap_add", "--cap-add"}, {"cap_drop", "--cap-drop"}}) {
            if (const Node* list = service_.find(key)) {
                const Strings earlier = both.lines;
                both = flags_for(*list, flag);
                append(both.lines, earlier);
                names[key] = list->strings();
            }
        }
        policy_.ask_to_drop(both, names["cap_drop"], names["cap_add"]);
    }

    void read_application() {
        Application& application = policy_.application();
        // Compose names an image that it builds after the project and the service.
        application.images = {
            service_.text_or("image", root_.text_or("name") + "-" + service_.key())};
        const auto words_at = [&](const Strings& keys) {
            const Node* list = service_.below(keys);
            const auto words = list == nullptr ? std::nullopt : std::optional(values_in(*list));
            application.add_secrets_among(words.value_or(Strings{}), source_.text + " CMD-SHELL");
            return words;
        };
        application.entrypoint = words_at({"entrypoint"});
        application.command = words_at({"command"});
        if (const auto test = words_at({"healthcheck", "test"})) {
            application.health_check = health_command(*test);
        }
        if (const Node* off = service_.below({"healthcheck", "disable"});
            off != nullptr && off->flag()) {
            application.health_check.emplace();
        }
        if (const Node* variables = service_.find("environment");
            variables != nullptr && variables->is_table()) {
            for (const Node& each : variables->members()) {
                application.add_secret(each.key(), plain_value(each));
            }
        }
        for (const Node& volume : service_.items_at("volumes")) {
            if (volume.is_table() && volume.text_or("type") == "bind") {
                policy_.mount(field_of(volume), plain_value(volume.at("source")),
                              volume.flag_at("read_only"));
            } else if (const Node* options =
                           volume.is_table()
                               ? root_.below({"volumes", volume.text_or("source"), "driver_opts"})
                               : nullptr;
                       options != nullptr && binds_its_device(options->text_or("o"))) {
                // Docker fills an empty volume from the image, even if it is mounted read-only.
                const fs::path device = options->text_or("device");
                if (!policy_.mount(field_of(volume), device, volume.flag_at("read_only"))) {
                    application.written.insert(device);
                }
            }
        }
        for (const char* kind : {"configs", "secrets"}) {
            for (const Node& use : service_.items_at(kind)) {
                const Node* file =
                    root_.below({kind, use.is_table() ? use.text_or("source") : "", "file"});
                if (file != nullptr) {
                    application.data.insert(file->text());
                    application.add_secret(use.text_or("source"), kind == std::string("secrets")
                                                                      ? read_or_empty(file->text())
                                                                      : "");
                }
            }
        }
    }

    const Node& root_;
    const Node& service_;
    const Source& source_;
    ContainerPolicy policy_;
    Strings hardening_;
};

} // namespace

Strings services_in(const Node& root) {
    return mapped(root.members_at("services"), &Node::key);
}

PolicyFile parse_compose_file(const Node& root, const Source& source, const std::string& project,
                              const std::string& container) {
    const Node& services = root.at("services");
    const Node& chosen = services.members().at(
        choose_container(services_in(root), container, services.place(), "service"));
    ServiceReader reader(root, chosen, source);
    Application& application = reader.policy().application();
    Strings needed{chosen.key()};
    for (std::size_t next = 0; next < needed.size(); ++next) {
        const Node* list = services.at(needed[next]).find("depends_on");
        for (const Node& each :
             list != nullptr && list->is_table() ? list->members() : std::vector<Node>{}) {
            if (const Node* other = services.find(each.key());
                other != nullptr && !has(needed, each.key())) {
                needed.push_back(each.key());
                application.depend_on(ServiceReader(root, *other, source).policy().application());
            }
        }
    }
    application.document =
        compose_document(project, needed, reader.hardening(), source.file.parent_path());
    return reader.policy().finish();
}

} // namespace stackrig
