// What one container of a pod runs.
#include "host/command.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Node with_member(const Node& table, const Node& member) {
    std::vector<Node> members =
        filtered(table.members(), [&](const Node& each) { return each.key() != member.key(); });
    members.push_back(member);
    return {table.place(), table.key(), Node::Table{members}};
}

/// The pod's spec, with the chosen container first. One that is to run before the others takes
/// their place.
Node spec_around(const Node& spec, const Node& chosen) {
    const auto is_chosen = [&](const Node& each) { return json_of(each) == json_of(chosen); };
    std::vector<Node> earlier = spec.items_at("initContainers");
    std::vector<Node> beside = spec.items_at("containers");
    if (std::erase_if(beside, is_chosen) == 0) {
        beside.clear();
        earlier.erase(std::ranges::find_if(earlier, is_chosen), earlier.end());
    }
    beside.insert(beside.begin(), chosen.find("name") != nullptr
                                      ? chosen
                                      : with_member(chosen, {"", "name", std::string("app")}));
    // A StatefulSet has the rest of its volumes beside its template.
    std::vector<Node> volumes = spec.items_at("volumes");
    for (const std::vector<Node>* list : {&earlier, &beside}) {
        for (const Node& container : *list) {
            for (const Node& mount : container.items_at("volumeMounts")) {
                if (std::ranges::none_of(volumes, [&](const Node& each) {
                        return json_of(each.at("name")) == json_of(mount.at("name"));
                    })) {
                    volumes.emplace_back("", "", Node::Table{{mount.at("name")}});
                }
            }
        }
    }
    return with_member(
        with_member(with_member(spec, {"", "volumes", volumes}), {"", "containers", beside}),
        {"", "initContainers", earlier});
}

void read_host_paths(const Node& spec, const Node& container, ContainerPolicy& policy) {
    for (const Node& mount : container.items_at("volumeMounts")) {
        for (const Node& volume : spec.at("volumes").list()) {
            if (const Node* path = volume.below({"hostPath", "path"});
                path != nullptr && json_of(volume.at("name")) == json_of(mount.at("name"))) {
                policy.mount({"hostPath", path->text(), path->place()}, path->text(),
                             mount.flag_at("readOnly"));
            }
        }
    }
}

void read_probe(const Node& container, Application& application) {
    application.health_check.emplace();
    for (const char* key : {"readinessProbe", "startupProbe", "livenessProbe"}) {
        if (const Node* probe = container.find(key)) {
            const Node* command = probe->below({"exec", "command"});
            application.is_probed_by_engine = command == nullptr;
            application.health_check =
                command == nullptr ? Strings{} : mapped(command->list(), scalar_text);
            return;
        }
    }
}

} // namespace

void read_pod_application(const Node& pod, const Node& chosen, const std::vector<Node>& documents,
                          ContainerPolicy& policy) {
    Application& application = policy.application();
    const Node spec = spec_around(pod.at("spec"), chosen);
    const Node& own = spec.at("containers").list().front();
    read_host_paths(spec, own, policy);
    read_probe(own, application);
    for (auto [key, words] :
         {std::pair{"command", &application.entrypoint}, {"args", &application.command}}) {
        if (own.find(key) != nullptr) {
            *words = mapped(own.at(key).list(), scalar_text);
        }
    }
    const Strings line =
        with(application.entrypoint.value_or(Strings{""}), application.command.value_or(Strings{}));
    application.add_secrets_among(line, join(line, " "));
    for (const char* key : {"containers", "initContainers"}) {
        for (const Node& container : spec.at(key).list()) {
            ContainerPolicy other(Origin::Form::pod, application.file);
            other.application().images = {container.text_or("image", "none")};
            read_host_paths(spec, container, other);
            application.depend_on(other.application());
            for (const Node& variable : container.items_at("env")) {
                if (const Node* value = variable.find("value"); value != nullptr) {
                    application.add_secret(scalar_text(variable.at("name")), scalar_text(*value));
                }
            }
        }
    }
    std::vector<Node> resources;
    for (const Node& each : documents) {
        if (!has(Strings{"ConfigMap", "Secret"}, each.text_or("kind"))) {
            continue;
        }
        resources.push_back(each);
        for (const char* key : {"data", "stringData"}) {
            for (const Node& item : each.members_at(key)) {
                const std::string value = scalar_text(item);
                const bool is_encoded = each.text_or("kind") == "Secret" && key[0] == 'd';
                application.add_secret(
                    item.key(),
                    is_encoded
                        ? run({{"base64", "--decode"}}, Seconds{10}, memory_file(value).get()).out
                        : value);
            }
        }
    }
    application.shared.emplace_back("the cluster's network");
    application.document =
        fmt::format(R"({{"pod": {}, "resources": {}}})", json_of(with_member(pod, spec)),
                    json_of({"", "", resources}));
}

} // namespace stackrig
