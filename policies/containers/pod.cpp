#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"
#include "policies/document.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// One container of a pod or a pod template. It points into its document.
struct PodContainer {
    /// As in Deployment/web/app.
    std::string name;
    /// The map that holds the pod's `metadata` and `spec`.
    const Node* pod;
    const Node* container;
};

/// What a file of Kubernetes manifests holds.
struct Manifests {
    std::vector<PodContainer> containers;
    std::vector<const Node*> seccomp_profiles;
};

/// Knative names a container itself.
std::string name_of_container(const Node& container) {
    return container.find("name") == nullptr ? "app" : scalar_text(container.at("name"));
}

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
                    {owner + "/" + name_of_container(container), &node, &container});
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

/// Throws InputError.
Manifests find_in_manifests(const std::vector<Node>& documents) {
    Manifests found;
    for (const Node& document : documents) {
        find_in_resource(document, found);
    }
    return found;
}

const Strings shared_context = split("appArmorProfile runAsGroup runAsNonRoot runAsUser "
                                     "seLinuxOptions seccompProfile windowsOptions");
const Strings pod_context =
    split("fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups "
          "supplementalGroupsPolicy sysctls");
const Strings container_context =
    split("allowPrivilegeEscalation capabilities privileged procMount readOnlyRootFilesystem");
/// With the namespace that each shares.
const std::map<std::string, std::string> host_switches{
    {"hostIPC", "ipc"}, {"hostNetwork", "net"}, {"hostPID", "pid"}};

const Strings rest_of_pod = split(
    "activeDeadlineSeconds affinity automountServiceAccountToken dnsConfig dnsPolicy "
    "enableServiceLinks hostAliases hostname hostnameOverride imagePullSecrets nodeName "
    "nodeSelector os overhead preemptionPolicy priority priorityClassName readinessGates "
    "containerConcurrency resourceClaims resources restartPolicy schedulerName schedulingGates "
    "serviceAccount "
    "serviceAccountName setHostnameAsFQDN subdomain terminationGracePeriodSeconds tolerations "
    "timeoutSeconds topologySpreadConstraints volumes workloadRef");
const Strings rest_of_container =
    split("args command env envFrom image imagePullPolicy lifecycle livenessProbe ports "
          "readinessProbe resizePolicy resources restartPolicy restartPolicyRules startupProbe "
          "stdin stdinOnce targetContainerName terminationMessagePath terminationMessagePolicy tty "
          "volumeDevices volumeMounts workingDir");

/// By a claim, or by a plug-in's resource, whose name has a domain.
bool has_devices(const Node& container) {
    const Node* limits = container.below({"resources", "limits"});
    return container.find("volumeDevices") != nullptr ||
           container.below({"resources", "claims"}) != nullptr ||
           (limits != nullptr && limits->is_table() &&
            std::ranges::any_of(limits->members(),
                                [](const Node& each) { return contains(each.key(), "/"); }));
}

SeccompRule runtimes_default_filter() {
    return {.calls = refused_by_every_engine};
}

void ask_for_resource(const Node& resource, ContainerPolicy& policy) {
    Node::Table profile;
    for (const Node& member : resource.at("spec").members()) {
        if (member.key() == "baseProfileName") {
            policy.cannot_apply(field_of(member), "the operator merges that profile in; give the "
                                                  "JSON file that it writes on the node");
        } else if (member.key() != "disabled" && member.key() != "state") {
            profile.members.push_back(member);
        } else if (member.key() == "state" ? member.text() != "Enabled" : member.flag()) {
            policy.cannot_apply(field_of(member), "the operator installs no such profile");
        }
    }
    policy.ask_filter({resource.at("spec").place(), "spec", profile});
}

class PodReader {
public:
    PodReader(const Manifests& manifests, const PodContainer& chosen, const fs::path& file)
        : manifests_(manifests), chosen_(chosen), file_(file),
          policy_(Origin::Form::pod, file, chosen.name) {}

    PolicyFile read(const std::vector<Node>& documents) {
        const Node& spec = chosen_.pod->at("spec");
        read_annotations();
        for (const Node& member : spec.members()) {
            read_pod_field(member);
        }
        for (const Node& member : chosen_.container->members()) {
            if (member.key() != "name" && member.key() != "securityContext") {
                policy_.leave_out(field_of(member), rest_of_container, {"securityContext"});
            }
        }
        for (const Node& member : spec.members_at("securityContext")) {
            if (has(container_context, member.key())) {
                member.fail("a pod has no '" + member.key() +
                            "'; move it into the securityContext of each container");
            }
            if (chosen_.container->below({"securityContext", member.key()}) == nullptr) {
                read_context("/spec/securityContext", member, pod_context);
            }
        }
        for (const Node& member : chosen_.container->members_at("securityContext")) {
            if (has(pod_context, member.key())) {
                member.fail("a container has no '" + member.key() +
                            "'; move it into the securityContext of the pod");
            }
            read_context(pod_container + "/securityContext", member, container_context);
        }
        if (has_devices(*chosen_.container)) {
            policy_.lifted().has_unknown_devices = true;
        }
        read_pod_application(*chosen_.pod, *chosen_.container, documents, policy_);
        return policy_.finish();
    }

private:
    void read_pod_field(const Node& member) {
        const std::string& key = member.key();
        const ContainerField field = field_in("/spec", member);
        if (key == "hostUsers") {
            if (!member.flag()) {
                policy_.ask(UserNsRule{UserNsRule::Map::shifted}, field);
            }
        } else if (host_switches.contains(key) && member.flag()) {
            policy_.grant(field, true);
            // The host's name comes with its network.
            append(policy_.lifted().namespaces,
                   key == "hostNetwork" ? Strings{"net", "uts"} : Strings{host_switches.at(key)});
        } else if (host_switches.contains(key)) {
            policy_.pass_on(field, {Promise::Kind::own_namespace, host_switches.at(key)});
        } else if (key == "shareProcessNamespace") {
            if (member.flag()) {
                policy_.grant(field);
            }
        } else if (key == "runtimeClassName") {
            policy_.choose_runtime("spec.runtimeClassName=" + toml_quote(member.text()));
        } else if (!has(split("securityContext containers initContainers ephemeralContainers"),
                        key)) {
            policy_.leave_out(field, rest_of_pod,
                              split("securityContext hostUsers runtimeClassName"));
        }
    }

    /// These came before the fields, which win over them.
    void read_annotations() {
        const Node* all = chosen_.pod->below({"metadata", "annotations"});
        const std::string own = "/" + name_of_container(*chosen_.container);
        for (const Node& each : all == nullptr ? std::vector<Node>{} : all->members()) {
            const std::string& key = each.key();
            if (key == "container.apparmor.security.beta.kubernetes.io" + own) {
                policy_.cannot_apply(field_of(each), "Kubernetes has deprecated the annotation; "
                                                     "write securityContext.appArmorProfile");
            } else if (contains(key, "cri-o.") || contains(key, "crio.io")) {
                policy_.cannot_apply(field_of(each),
                                     "CRI-O may give the container devices or mounts for it; take "
                                     "it out to check the rest");
            } else if (key == "seccomp.security.alpha.kubernetes.io/pod" ||
                       key == "container.seccomp.security.alpha.kubernetes.io" + own) {
                const std::string name =
                    key.substr(0, key.find('/')) + "~1" +
                    (key.ends_with(own) && key.starts_with("container.") ? "sandbox" : "pod");
                policy_.ask(runtimes_default_filter(),
                            {key,
                             {},
                             each.place(),
                             {"/metadata/annotations/" + name + "=" + json_of(each)}},
                            "Kubernetes has ignored this annotation since 1.27; write "
                            "securityContext.seccompProfile");
            }
        }
    }

    void read_context(const std::string& parent, const Node& member, Strings known) {
        const std::string& key = member.key();
        const ContainerField field = field_in(parent, member);
        append(known, shared_context);
        if (!has(known, key)) {
            policy_.leave_out(field, {}, known);
        } else if (key == "windowsOptions") {
            policy_.cannot_apply(field, "the rig measures Linux alone");
        } else if (key == "seccompProfile" || key == "appArmorProfile") {
            read_profile(member, field);
        } else if (key == "seLinuxOptions") {
            read_selinux(member, field);
        } else if (key == "capabilities") {
            read_capabilities(member, field);
        } else if (key == "runAsUser" || key == "runAsGroup") {
            policy_.pass_on(field, {key == "runAsUser" ? Promise::Kind::uid : Promise::Kind::gid,
                                    std::to_string(member.integer(0, INT32_MAX))});
        } else if (key == "procMount") {
            // The default is held as the engine's own.
            policy_.lift(field);
            append(policy_.lifted().paths,
                   member.text() == "Unmasked" ? Lifted::every_path : Strings{});
        } else if (key == "supplementalGroups") {
            policy_.grant(field);
        } else if (has(pod_context, key)) {
            policy_.pass_on(field);
        } else {
            read_switch(key, member.flag(), field);
        }
    }

    void read_switch(const std::string& key, bool on, ContainerField field) {
        if (key == "allowPrivilegeEscalation" && !on) {
            policy_.ask(NoNewPrivsRule{}, field);
        } else if (key == "privileged" && on) {
            policy_.grant_privilege(field);
        } else if (key == "privileged") {
            policy_.pass_on(field, {Promise::Kind::unprivileged});
        } else if (key == "readOnlyRootFilesystem" && on) {
            policy_.harden(field, {Promise::Kind::read_only_root});
        } else if (key == "runAsNonRoot" && on) {
            if (chosen_.container->below({"securityContext", "runAsUser"}) == nullptr &&
                chosen_.pod->below({"spec", "securityContext", "runAsUser"}) == nullptr) {
                // The kubelet would refuse the rig's image, whose user is root.
                field.lines.push_back(pod_container + "/securityContext/runAsUser=65534");
                policy_.application().if_not_run.push_back(
                    field.place + ": the user 65534 stands in for your image's, which "
                                  "the kubelet refuses unless it is a number above 0");
            }
            policy_.pass_on(field, {Promise::Kind::not_root});
        }
    }

    void read_profile(const Node& member, const ContainerField& field) {
        member.allow_keys({"type", "localhostProfile"});
        const Strings types{"RuntimeDefault", "Localhost", "Unconfined"};
        const std::string& type = types[member.at("type").choice("type", types)];
        if (type == "Unconfined") {
            policy_.lift(field);
            policy_.lifted().profile |= member.key() == "appArmorProfile";
        } else if (member.key() == "appArmorProfile") {
            policy_.ask_profile(field, type == "Localhost"
                                           ? member.at("localhostProfile").text()
                                           : std::string(AppArmorRule::runtimes_default));
        } else if (type == "Localhost") {
            read_local_filter(member.at("localhostProfile").text(), field);
        } else {
            policy_.ask(runtimes_default_filter(), field);
        }
    }

    /// A profile that comes with the manifest is what is about to be deployed, so it goes first.
    void read_local_filter(const fs::path& name, const ContainerField& field) {
        for (const Node* resource : manifests_.seccomp_profiles) {
            // The operator's older releases have a directory for each namespace.
            const Node& metadata = resource->at("metadata");
            const std::string own = scalar_text(metadata.at("name")) + ".json";
            if (name == fs::path("operator") / own ||
                name == fs::path("operator") / metadata.text_or("namespace", "default") / own) {
                ask_for_resource(*resource, policy_);
                return;
            }
        }
        const fs::path on_node = fs::path("/var/lib/kubelet/seccomp") / name;
        if (name.is_absolute() || has(name, "..")) {
            policy_.cannot_apply(field,
                                 "Kubernetes takes only a path below the kubelet's directory");
        } else if (!policy_.ask_filter_in(file_.parent_path() / name) &&
                   !policy_.ask_filter_in(on_node, field.lines)) {
            policy_.cannot_apply(
                field, fmt::format("there is no {}; put the profile there, or at {}",
                                   on_node.string(), (file_.parent_path() / name).string()));
        }
    }

    void read_selinux(const Node& member, const ContainerField& field) {
        member.allow_keys({"user", "role", "type", "level"});
        if (member.members().empty()) {
            return;
        }
        policy_.ask_domain(field, member.text_or("type", "container_t"));
        if (const Node* level = member.find("level")) {
            policy_.harden({"seLinuxOptions.level", level->text(), level->place(), field.lines},
                           {Promise::Kind::selinux_level, level->text()});
        }
    }

    void read_capabilities(const Node& member, const ContainerField& field) {
        member.allow_keys({"add", "drop"});
        const auto names = [&](const char* key) {
            return member.find(key) == nullptr ? Strings{} : member.at(key).strings();
        };
        std::string doubt;
        for (const std::string& name : names("drop")) {
            if (upper_case(name).starts_with("CAP_")) {
                doubt = printable(fmt::format("a pod names a capability without CAP_, so write {} "
                                              "at {}",
                                              name.substr(4), member.at("drop").place()));
            }
        }
        policy_.ask_to_drop(field, names("drop"), names("add"), doubt);
    }

    const Manifests& manifests_;
    const PodContainer& chosen_;
    const fs::path& file_;
    ContainerPolicy policy_;
};

/// With no pod it is a seccomp profile like any other, and goes wherever one does.
PolicyFile read_lone_resource(const Manifests& manifests, const fs::path& file,
                              const std::string& wanted) {
    Strings names;
    for (const Node* resource : manifests.seccomp_profiles) {
        names.push_back(scalar_text(resource->at("metadata").at("name")));
    }
    ContainerPolicy policy(Origin::Form::seccomp_profile, file);
    ask_for_resource(*manifests.seccomp_profiles.at(
                         choose_container(names, wanted, file.string() + ":1", "SeccompProfile")),
                     policy);
    return policy.finish();
}

} // namespace

Strings containers_in_manifests(const std::vector<Node>& documents) {
    return mapped(find_in_manifests(documents).containers, &PodContainer::name);
}

std::pair<const Node*, const Node*> find_pod_container(const std::vector<Node>& documents,
                                                       const std::string& name) {
    const Manifests manifests = find_in_manifests(documents);
    const PodContainer& found =
        manifests.containers.at(choose_container(mapped(manifests.containers, &PodContainer::name),
                                                 name, documents.at(0).place(), "container"));
    return {found.container, &found.pod->at("spec")};
}

PolicyFile parse_manifests(const std::vector<Node>& documents, const fs::path& file,
                           const std::string& container) {
    const Manifests manifests = find_in_manifests(documents);
    if (manifests.containers.empty() && !manifests.seccomp_profiles.empty()) {
        return read_lone_resource(manifests, file, container);
    }
    Strings names = mapped(manifests.containers, &PodContainer::name);
    const std::size_t chosen =
        choose_container(names, container, file.string() + ":1", "container");
    return PodReader(manifests, manifests.containers[chosen], file).read(documents);
}

} // namespace stackrig
