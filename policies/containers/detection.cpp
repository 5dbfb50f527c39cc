#include "host/error.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <algorithm>

namespace stackrig {
namespace {

using Form = Origin::Form;

bool has_line_that_starts(const std::string& text, const Strings& starts) {
    return std::ranges::any_of(starts, [&](const std::string& start) {
        return text.starts_with(start) || contains(text, "\n" + start);
    });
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

/// Those of a file in JSON or YAML, as they are written.
std::vector<Node> documents_in(const Source& source) {
    const ContainerSyntax syntax = container_syntax_of(source);
    if (syntax == ContainerSyntax::json) {
        return {parse_json(plain_text(source), source.file).root};
    }
    return syntax == ContainerSyntax::yaml ? parse_yaml(plain_text(source), source.file)
                                           : std::vector<Node>{};
}

/// What the tool has printed, on the lines of the user's file.
std::vector<Node> documents_meant(const Source& source, const Resolved& resolved, Form form) {
    std::vector<Node> written = documents_in(source);
    if (resolved.text.empty()) {
        return written;
    }
    const std::string top = source.file.string() + ":1";
    const Node printed = parse_json(resolved.text, source.file).root;
    if (form == Form::compose) {
        return {placed_as(printed, written.data(), top)};
    }
    const Node all(top, "", std::move(written));
    return placed_as(printed.at("documents"), &all, top).list();
}

} // namespace

bool may_describe_containers(const Source& source) {
    return container_syntax_of(source) != ContainerSyntax::none;
}

std::optional<Form> container_form_of(const Source& source) {
    const ContainerSyntax syntax = container_syntax_of(source);
    if (syntax == ContainerSyntax::quadlet || syntax == ContainerSyntax::containers_conf) {
        return syntax == ContainerSyntax::quadlet ? Form::quadlet : Form::containers_conf;
    }
    const std::vector<Node> documents = documents_in(source);
    for (const auto& [key, form] : {std::pair{"apiVersion", Form::pod},
                                    {"services", Form::compose},
                                    {"include", Form::compose},
                                    {"ociVersion", Form::oci_config}}) {
        if (std::ranges::any_of(documents, [wanted = key](const Node& root) {
                return root.is_table() && root.find(wanted) != nullptr;
            })) {
            return form;
        }
    }
    if (syntax == ContainerSyntax::yaml) {
        throw InputError(source.file.string() +
                         ":1: this YAML is no Kubernetes manifest, which has 'apiVersion', and no "
                         "Compose file, which has 'services'; give one of those");
    }
    return std::nullopt;
}

Strings containers_in(const Source& source, const Resolved& resolved) {
    const auto form = container_form_of(source);
    return form == Form::compose ? services_in(documents_meant(source, resolved, *form).at(0))
           : form == Form::pod   ? containers_in_manifests(documents_meant(source, resolved, *form))
                                 : Strings{};
}

std::optional<PolicyFile> parse_container_file(const Source& source, const Resolved& resolved,
                                               const std::string& container) {
    const auto form = container_form_of(source);
    if (!form) {
        return std::nullopt;
    }
    const std::vector<Node> documents =
        form == Form::quadlet ? std::vector<Node>{} : documents_meant(source, resolved, *form);
    PolicyFile file = form == Form::pod       ? parse_manifests(documents, source.file, container)
                      : form == Form::quadlet ? parse_quadlet(source, resolved.text)
                      : form == Form::compose
                          ? parse_compose_file(documents.at(0), source, resolved.text, container)
                      : form == Form::oci_config ? parse_oci_config(documents.at(0), source)
                                                 : parse_containers_conf(source);
    append(file.warnings, resolved.warnings);
    return file;
}

} // namespace stackrig
