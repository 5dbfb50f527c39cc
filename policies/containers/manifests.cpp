#include "policies/containers/manifests.hpp"

#include "policies/containers/container_policy.hpp"

namespace stackrig {
namespace {

bool has_containers(const Node& node) {
    const Node* spec = node.find("spec");
    return spec != nullptr && spec->is_table() && spec->find("containers") != nullptr;
}

/// Any kind may hold a template, a custom one too, so they are found by their shape. Returns
/// whether there is one in `node`.
bool find_pods(const Node& node, const std::string& owner, Manifests& found) {
    if (node.key() == "status" || node.key() == "metadata") {
        return false;
    }
    const bool is_pod = node.is_table() && has_containers(node);
    bool holds_one = is_pod;
    if (is_pod) {
        for (const char* key : {"initContainers", "containers", "ephemeralContainers"}) {
            const Node* list = node.at("spec").find(key);
            for (std::size_t i = 0; list != nullptr && i < list->list().size(); ++i) {
                const Node& container = list->list()[i];
                found.containers.push_back(
                    {owner + "/" + scalar_text(container.at("name")), &node, &container});
            }
        }
    } else if (node.is_table() || std::holds_alternative<std::vector<Node>>(node.value())) {
        for (const Node& inner : node.is_table() ? node.members() : node.list()) {
            holds_one = find_pods(inner, owner, found) || holds_one;
        }
    }
    for (const char* key : {"securityContext", "hostUsers"}) {
        if (const Node* astray = holds_one && node.is_table() ? node.find(key) : nullptr) {
            astray->fail("'" + astray->key() +
                         "' has no effect here; move it into the `spec` that has `containers`");
        }
    }
    return holds_one;
}

void find_in_resource(const Node& resource, Manifests& found) {
    const std::string kind = resource.at("kind").text();
    if (const Node* items = resource.find("items"); items != nullptr && kind.ends_with("List")) {
        for (const Node& item : items->list()) {
            find_in_resource(item, found);
        }
    } else if (kind == "SeccompProfile") {
        found.seccomp_profiles.push_back(&resource);
    } else if (kind != "CustomResourceDefinition") {
        const Node* name = resource.below({"metadata", "name"});
        find_pods(resource, kind + (name == nullptr ? "" : "/" + scalar_text(*name)), found);
    }
}

} // namespace

Manifests find_in_manifests(const std::vector<Node>& documents) {
    Manifests found;
    for (const Node& document : documents) {
        find_in_resource(document, found);
    }
    return found;
}

} // namespace stackrig
