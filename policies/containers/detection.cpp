#include "host/error.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <algorithm>

namespace stackrig {
namespace {

bool has_line_that_starts(const std::string& text, const Strings& starts) {
    return std::ranges::any_of(starts, [&](const std::string& start) {
        return text.starts_with(start) || contains(text, "\n" + start);
    });
}

std::optional<PolicyFile> parse_by_keys(const std::vector<Node>& documents, const fs::path& file,
                                        const std::string& container) {
    const auto has_key = [](const char* key) {
        return [key](const Node& root) { return root.is_table() && root.find(key) != nullptr; };
    };
    if (std::ranges::any_of(documents, has_key("apiVersion"))) {
        return parse_manifests(documents, file, container);
    }
    if (std::ranges::any_of(documents, has_key("services"))) {
        if (documents.size() > 1) {
            documents[1].fail("Compose merges this document into the first; give what "
                              "`docker compose config` prints");
        }
        return parse_compose_file(documents.front(), file, container);
    }
    if (documents.size() == 1 && has_key("ociVersion")(documents.front())) {
        return parse_oci_config(documents.front(), file);
    }
    return std::nullopt;
}

enum class ContainerSyntax { none, json, yaml, quadlet, containers_conf };

ContainerSyntax container_syntax_of(const Source& source) {
    const std::string extension = source.file.extension();
    if (extension == ".yaml" || extension == ".yml") {
        return ContainerSyntax::yaml;
    }
    if (has(split(".pp .cil .apparmor .pod .kube .bpf"), extension)) {
        return ContainerSyntax::none;
    }
    const std::string text = plain_text(source);
    if (extension == ".json" || trim(text).starts_with('{')) {
        return ContainerSyntax::json;
    }
    if (text.starts_with("---") || has_line_that_starts(text, {"apiVersion:", "services:"})) {
        return ContainerSyntax::yaml;
    }
    if (extension == ".container" || has_line_that_starts(text, {"[Container]"})) {
        return ContainerSyntax::quadlet;
    }
    return has_line_that_starts(text, {"[containers]"}) ? ContainerSyntax::containers_conf
                                                        : ContainerSyntax::none;
}

} // namespace

bool may_describe_containers(const Source& source) {
    return container_syntax_of(source) != ContainerSyntax::none;
}

std::optional<PolicyFile> parse_container_file(const Source& source, const std::string& container) {
    const fs::path& file = source.file;
    switch (container_syntax_of(source)) {
    case ContainerSyntax::json:
        return parse_by_keys({parse_json(plain_text(source), file).root}, file, container);
    case ContainerSyntax::yaml:
        if (auto read = parse_by_keys(parse_yaml(plain_text(source), file), file, container)) {
            return read;
        }
        throw InputError(file.string() +
                         ":1: this YAML is no Kubernetes manifest, which has 'apiVersion', and no "
                         "Compose file, which has 'services'; give one of those");
    case ContainerSyntax::quadlet:
        return parse_quadlet(source);
    case ContainerSyntax::containers_conf:
        return parse_containers_conf(source);
    case ContainerSyntax::none:
        break;
    }
    return std::nullopt;
}

} // namespace stackrig
