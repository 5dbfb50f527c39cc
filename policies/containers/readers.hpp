#pragma once

#include "policies/document.hpp"
#include "policies/policy_file.hpp"

namespace stackrig {

/// By its name and the starts of its lines. Any JSON may.
bool may_describe_containers(const Source& source);
/// Nothing if the file describes no container. Throws InputError.
std::optional<Origin::Form> container_form_of(const Source& source);

/// What a file's own tool has printed for it. It is empty for a file that needs no tool.
struct Resolved {
    std::string text = {};
    Strings warnings = {};
};

/// Several sources are Compose files to merge. Throws InputError or MissingTool.
Resolved resolve(const std::vector<Source>& sources, const std::string& container);

/// A value that a tool has printed, with the places of what was written, as far as that has it.
Node placed_as(const Node& resolved, const Node* written, const std::string& otherwise);

/// What --container chooses among. It is empty for the forms that have only one.
Strings containers_in(const Source& source, const Resolved& resolved);
Strings services_in(const Node& root);
Strings containers_in_manifests(const std::vector<Node>& documents);

// Each takes the security fields and the application of a file that describes containers, and
// throws InputError. `container` is what --container gives.

/// Nothing if the file has none of the forms below.
std::optional<PolicyFile> parse_container_file(const Source& source, const Resolved& resolved,
                                               const std::string& container);

/// Pods, workloads with a pod template, and SeccompProfile resources.
PolicyFile parse_manifests(const std::vector<Node>& documents, const fs::path& file,
                           const std::string& container);
/// `root` is the resolved `project`.
PolicyFile parse_compose_file(const Node& root, const Source& source, const std::string& project,
                              const std::string& container);
PolicyFile parse_oci_config(const Node& root, const Source& source);
/// `unit` is the one that Podman's generator has made of it.
PolicyFile parse_quadlet(const Source& source, const std::string& unit);
PolicyFile parse_containers_conf(const Source& source);

/// The project with only these services. The first loses its hardening, of which `hardening` is the
/// part in `security_opt`.
std::string compose_document(const std::string& project, const Strings& services,
                             const Strings& hardening, const fs::path& directory);
/// The config.json, with whole paths.
std::string bundle_document(const std::string& config, const fs::path& bundle);

inline bool is_bind_mount(const std::string& type, const Strings& options) {
    return type == "bind" || has(options, "bind") || has(options, "rbind");
}

/// Podman's --volume=… or --mount=….
struct MountFlag {
    /// A path of the host's, a volume's name, or nothing.
    std::string source = {};
    std::size_t source_start = 0;
    std::string target = {};
    bool is_read_only = false;
};

MountFlag parse_mount_flag(const std::string& flag);
Strings mount_options_in(const std::string& flag);
/// An option is named by what stands before its equals sign.
Strings without_options(const Strings& options, const Strings& names);
std::string without_mount_options(const std::string& flag, const Strings& names);

/// For the options of a named volume, as in "bind,ro": whether its device is a path of the host's.
inline bool binds_its_device(const std::string& options) {
    return has(split(options, ", "), "bind") || has(split(options, ", "), "rbind");
}

bool is_kernels_mount_point(const std::string& path);

/// Where a pod's lines put its container's own fields. The rig's pod has that one first.
inline const std::string pod_container = "/spec/containers/0";

/// The container of that name, and its pod's `spec`. They point into `documents`.
std::pair<const Node*, const Node*> find_pod_container(const std::vector<Node>& documents,
                                                       const std::string& name);

/// Whether a config.json may have the field with these keys, as far as its sections are known. A
/// runtime ignores any other.
Expected<> check_config_keys(const Strings& keys);

} // namespace stackrig
