// Makes of an application's document one that is safe to run beside the live one.
#include "host/process.hpp"
#include "layers/capabilities.hpp"
#include "policies/containers/application.hpp"
#include "policies/containers/readers.hpp"

#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::json;

void erase_keys(Json& object, const char* keys) {
    for (const std::string& key : object.is_object() ? split(keys) : Strings{}) {
        object.erase(key);
    }
}

/// The members or items at a key, which is not added if it is missing.
Json& each_at(Json& object, const char* key) {
    static Json none;
    return object.contains(key) ? object[key] : none;
}

/// The rig finds what a launch has left by this.
std::string id_name() {
    return std::string(id_variable.substr(0, id_variable.size() - 1));
}

class Copier {
public:
    Copier(const Application& application, const CopyBrief& brief)
        : application_(application), brief_(brief), document_(Json::parse(application.document)) {}

    PrivateCopy of_compose() {
        document_["name"] = brief_.id;
        for (Json& volume : each_at(document_, "volumes")) {
            volume = private_volume(volume);
        }
        for (Json& network : each_at(document_, "networks")) {
            // With no address of its own on the bridge, the host is out of reach too.
            network = {{"internal", true},
                       {"driver_opts", {{"com.docker.network.bridge.inhibit_ipv4", "true"}}}};
        }
        for (Json& service : document_["services"]) {
            set_service_apart(service);
        }
        Json& own = document_["services"][application_.name];
        own["container_name"] = brief_.id;
        own["healthcheck"] = {{"disable", true}};
        harden_service(own);
        if (!brief_.gated_command.empty()) {
            own["entrypoint"] = mapped(brief_.gated_command, [](const std::string& word) {
                return replace_all(word, "$", "$$");
            });
            own["command"] = Json::array();
            own["volumes"].push_back(gate() + ":" + gate_point + ":ro");
        }
        return {{{"compose.json", document_.dump(2)}}};
    }

    [[nodiscard]] PrivateCopy of_quadlet() const {
        Strings words;
        PrivateCopy copy;
        for (const std::string flag : document_["flags"]) {
            if (flag.starts_with("--volume=") || flag.starts_with("--mount=")) {
                words.push_back(private_mount_flag(flag, copy));
            } else if (flag.starts_with("--user=")         ? brief_.keeps_user
                       : flag.starts_with("--entrypoint=") ? brief_.gated_command.empty()
                                                           : !has(brief_.flags, flag)) {
                words.push_back(flag);
            }
        }
        append(words, with(brief_.flags, {"--env=" + id_name() + "=" + brief_.id}));
        Strings command = application_.command.value_or(Strings{});
        if (!brief_.gated_command.empty()) {
            append(words, {"--volume=" + gate() + ":" + gate_point + ":ro",
                           "--entrypoint=" + Json(brief_.gated_command).dump()});
            command.clear();
        }
        copy.words = with(with(words, {"--", application_.images.at(0)}), command);
        return copy;
    }

    PrivateCopy of_pod() {
        PrivateCopy copy;
        Json& spec = document_["pod"]["spec"];
        erase_keys(spec, "activeDeadlineSeconds affinity ephemeralContainers imagePullSecrets "
                         "nodeSelector priority priorityClassName readinessGates schedulingGates "
                         "serviceAccount serviceAccountName topologySpreadConstraints");
        spec.update({{"nodeName", brief_.node},
                     {"restartPolicy", "Never"},
                     {"automountServiceAccountToken", false},
                     {"tolerations", Json::array({{{"operator", "Exists"}}})}});
        for (Json& volume : each_at(spec, "volumes")) {
            set_volume_apart(volume, spec, copy);
        }
        for (const char* list : {"initContainers", "containers"}) {
            for (Json& container : each_at(spec, list)) {
                container["imagePullPolicy"] = "Never";
                container["env"].push_back({{"name", id_name()}, {"value", brief_.id}});
                for (Json& port : each_at(container, "ports")) {
                    erase_keys(port, "hostIP hostPort");
                }
            }
        }
        Json& own = spec["containers"][0];
        soften_pod(spec, own);
        if (!brief_.gated_command.empty()) {
            erase_keys(own, "args readinessProbe");
            own["command"] = brief_.gated_command;
            own["volumeMounts"].push_back(
                {{"name", "stackrig-gate"}, {"mountPath", gate_point}, {"readOnly", true}});
            spec["volumes"].push_back(
                {{"name", "stackrig-gate"}, {"hostPath", {{"path", gate()}}}});
        }
        Json annotations =
            document_["pod"].value(Json::json_pointer("/metadata/annotations"), Json::object());
        annotations.erase("kubectl.kubernetes.io/default-container");
        // With no label, no Service sends it traffic.
        copy.files["pod.json"] = Json{
            {"apiVersion", "v1"},
            {"kind", "Pod"},
            {"metadata", {{"name", brief_.id}, {"annotations", annotations}}},
            {"spec", spec}}.dump(2);
        for (Json& resource : each_at(document_, "resources")) {
            resource["metadata"] = {{"name", resource["metadata"]["name"]}};
            copy.files["resources.json"] += resource.dump() + "\n";
        }
        copy.files["container"] = own["name"];
        return copy;
    }

    PrivateCopy of_bundle() {
        const fs::path root = document_["root"]["path"].get<std::string>();
        document_["root"] = {{"path", source_for(root)}};
        for (Json& mount : each_at(document_, "mounts")) {
            mount["source"] = source_for(mount.value("source", "none"));
        }
        Json& process = document_["process"];
        process["terminal"] = false;
        process["env"].push_back(id_name() + "=" + brief_.id);
        erase_keys(process, "apparmorProfile consoleSize noNewPrivileges selinuxLabel");
        if (!brief_.keeps_user) {
            process["user"] = {{"uid", 0}, {"gid", 0}};
        }
        for (const char* set : {"bounding", "effective", "permitted"}) {
            Strings names = process["capabilities"].is_object()
                                ? process["capabilities"].value(set, Strings{})
                                : Strings{};
            for (const std::string& name : capability_names(usual_container_capabilities())) {
                add_once(names, name);
            }
            process["capabilities"][set] = names;
        }
        Json& platform = document_["linux"];
        erase_keys(platform, "cgroupsPath seccomp");
        erase_keys(each_at(platform, "resources"), "memory pids unified");
        const Json usual = Json::parse(brief_.oci_spec).at("linux");
        for (const char* key : {"maskedPaths", "readonlyPaths"}) {
            platform[key] = filtered(platform.value(key, Strings{}), [&](const std::string& path) {
                return has(usual.value(key, Strings{}), path);
            });
        }
        if (!brief_.gated_command.empty()) {
            process["args"] = brief_.gated_command;
            document_["mounts"].push_back({{"destination", gate_point},
                                           {"source", gate()},
                                           {"options", Strings{"bind", "ro"}}});
        }
        return {{{"config.json", document_.dump(2)}}};
    }

private:
    [[nodiscard]] std::string gate() const { return brief_.folder / "gate"; }

    /// What lies within a path that is written must show those writes.
    [[nodiscard]] std::string source_for(const fs::path& path) const {
        const bool is_written =
            std::ranges::any_of(application_.written, [&](const fs::path& each) {
                return std::ranges::mismatch(each, path).in1 == each.end();
            });
        return is_written && application_.data.contains(path) ? stand_in_for(path, brief_.folder)
                                                              : path;
    }

    /// A tmpfs and a bind of the host's keep their options. Any other is a new, local one.
    [[nodiscard]] Json private_volume(const Json& volume) const {
        Json options =
            volume.is_object() ? volume.value("driver_opts", Json::object()) : Json::object();
        if (binds_its_device(options.value("o", ""))) {
            options["device"] = source_for(options.value("device", ""));
        } else if (options.value("type", "") != "tmpfs") {
            return Json::object();
        }
        return {{"driver_opts", options}};
    }

    void set_service_apart(Json& service) const {
        // A proxy or an updater on the host would take a container with these labels for its own.
        erase_keys(service,
                   "build cgroup_parent container_name develop external_links label_file labels "
                   "logging mac_address ports profiles pull_policy restart scale");
        erase_keys(each_at(service, "deploy"), "labels mode replicas restart_policy");
        service["environment"][id_name()] = brief_.id;
        if (has(Strings{"bridge", "default"}, service.value("network_mode", ""))) {
            service["network_mode"] = "none";
        }
        for (Json& network : each_at(service, "networks")) {
            erase_keys(network, "ipv4_address ipv6_address link_local_ips mac_address");
        }
        for (Json& volume : each_at(service, "volumes")) {
            if (volume["type"] == "bind") {
                const std::string original = volume["source"];
                volume["source"] = source_for(original);
                // The original's label must stay.
                erase_keys(each_at(volume, "bind"), volume["source"] == original ? "selinux" : "");
            }
        }
        if (service.contains("healthcheck")) {
            service["healthcheck"].update({{"interval", "1s"}, {"retries", 600}});
        }
    }

    void harden_service(Json& service) const {
        erase_keys(service, brief_.keeps_user ? "" : "user");
        for (auto flag = brief_.flags.begin(); flag != brief_.flags.end(); ++flag) {
            const std::string name = flag->substr(0, flag->find('='));
            if (name == "--read-only") {
                service["read_only"] = true;
                continue;
            }
            const bool is_apart = name == *flag && flag + 1 != brief_.flags.end();
            const std::string value = is_apart ? *++flag : flag->substr(flag->find('=') + 1);
            const std::string key = replace_all(name.substr(2), "-", "_");
            if (key == "pids_limit") {
                service[key] = parse_number<std::int64_t>(value).value_or(0);
                if (service.contains(Json::json_pointer("/deploy/resources/limits"))) {
                    service["deploy"]["resources"]["limits"]["pids"] = service[key];
                }
            } else if (key == "userns") {
                service["userns_mode"] = value;
            } else if (!has(service[key], value)) {
                service[key].push_back(value);
            }
        }
    }

    [[nodiscard]] std::string private_mount_flag(const std::string& flag, PrivateCopy& copy) const {
        const MountFlag mount = parse_mount_flag(flag);
        if (mount.source.empty()) {
            return flag;
        }
        std::string source = mount.source.starts_with('/') ? source_for(mount.source)
                                                           : brief_.id + "-" + mount.source;
        // Podman takes a volume's owner only where it is made by itself.
        if (const Json& owners = document_["owners"]; owners.contains(mount.source)) {
            source = brief_.folder / "volumes" / source;
            copy.volumes[source] = {owners[mount.source].at(0), owners[mount.source].at(1)};
        }
        std::string changed = flag;
        changed.replace(mount.source_start, mount.source.size(), source);
        if (changed != flag) {
            return changed;
        }
        // Podman would change the owner or the label of the original.
        return without_mount_options(flag, split("U Z chown relabel z"));
    }

    void set_volume_apart(Json& volume, const Json& spec, PrivateCopy& copy) const {
        if (volume.contains("hostPath")) {
            volume["hostPath"]["path"] = source_for(volume["hostPath"]["path"].get<std::string>());
        } else if (std::ranges::none_of(split("configMap downwardAPI emptyDir projected secret"),
                                        [&](const auto& kind) { return volume.contains(kind); })) {
            // Like a new disk, it is root's unless the pod names a group.
            const fs::path folder = brief_.folder / "volumes" / fs::path(volume["name"]).filename();
            const Json group = spec.value(Json::json_pointer("/securityContext/fsGroup"), Json());
            copy.volumes[folder] =
                group.is_number() ? PrivateCopy::NewVolume{0, group.get<std::uint32_t>(), 02775}
                                  : PrivateCopy::NewVolume{};
            volume = {{"name", volume["name"]}, {"hostPath", {{"path", folder}}}};
        }
    }

    void soften_pod(Json& spec, Json& own) const {
        spec.erase("hostUsers");
        for (Json* context : {&spec["securityContext"], &own["securityContext"]}) {
            *context = context->is_null() ? Json::object() : *context;
            erase_keys(*context, brief_.keeps_user ? "" : "runAsGroup runAsNonRoot runAsUser");
            for (const char* key : {"appArmorProfile", "seccompProfile"}) {
                if (context->contains(key) && (*context)[key]["type"] != "Unconfined") {
                    context->erase(key);
                }
            }
            erase_keys(*context, "allowPrivilegeEscalation readOnlyRootFilesystem seLinuxOptions");
            erase_keys(each_at(*context, "capabilities"), "drop");
        }
        Json probe = own.value("readinessProbe",
                               own.value("startupProbe", own.value("livenessProbe", Json())));
        erase_keys(own, "livenessProbe readinessProbe restartPolicy startupProbe");
        if (application_.is_probed_by_engine) {
            probe.update({{"initialDelaySeconds", 0}, {"periodSeconds", 1}});
            erase_keys(probe, "terminationGracePeriodSeconds");
            own["readinessProbe"] = probe;
        }
    }

    const Application& application_;
    const CopyBrief& brief_;
    Json document_;
};

} // namespace

PrivateCopy private_copy(const Application& application, const CopyBrief& brief) {
    try {
        Copier copier(application, brief);
        return application.form == Origin::Form::compose   ? copier.of_compose()
               : application.form == Origin::Form::quadlet ? copier.of_quadlet()
               : application.form == Origin::Form::pod     ? copier.of_pod()
                                                           : copier.of_bundle();
    } catch (const Json::exception& error) {
        reject_wrong_type(application, error);
    }
}

std::string compose_document(const std::string& project, const Strings& services,
                             const Strings& hardening, const fs::path& directory) {
    Json whole = Json::parse(project, nullptr, false);
    if (!whole.is_object()) {
        return {};
    }
    Json kept;
    for (const std::string& name : services) {
        Json& service = kept[name] = whole["services"][name];
        Strings options;
        for (const std::string option : each_at(service, "security_opt")) {
            const std::string value = option.substr(option.find_first_of(":=") + 1);
            if (name == services.front() && has(hardening, option)) {
                continue;
            }
            // The copy is in another directory.
            options.push_back(option.starts_with("seccomp") && is_present(directory / value)
                                  ? "seccomp=" + fs::absolute(directory / value).string()
                                  : option);
        }
        service["security_opt"] = options;
    }
    Json& own = kept[services.front()];
    erase_keys(own, "cap_drop pids_limit read_only");
    if (own.contains(Json::json_pointer("/deploy/resources/limits"))) {
        own["deploy"]["resources"]["limits"].erase("pids");
    }
    whole["services"] = kept;
    return whole.dump();
}

std::string bundle_document(const std::string& config, const fs::path& bundle) {
    try {
        Json whole = Json::parse(config, nullptr, true, true);
        const auto from_bundle = [&](Json& path) {
            path = fs::weakly_canonical(bundle / path.get<std::string>());
        };
        from_bundle(whole["root"]["path"]);
        for (Json& mount : each_at(whole, "mounts")) {
            if (is_bind_mount(mount.value("type", ""), mount.value("options", Strings{}))) {
                from_bundle(mount["source"]);
            }
        }
        return whole.dump();
    } catch (const Json::exception& error) {
        throw InputError((bundle / "config.json").string() + ":1: a mount has the wrong type (" +
                         error.what() + "); correct it");
    }
}

} // namespace stackrig
