// Makes of an application's document one that lacks what may deny its baseline some work.
#include "policies/containers/application.hpp"
#include "policies/containers/readers.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::json;

const Strings restricting = split("nodev noexec nosuid nr_inodes readonly ro rro size tmpfs-size");

class Loosener {
public:
    explicit Loosener(const Application& application)
        : loosened_{application}, document_(Json::parse(application.document)),
          text_(read_or_empty(application.file)) {}

    Loosened finish() {
        switch (loosened_.application.form) {
        case Origin::Form::compose:
            loosen_service(document_["services"][loosened_.application.name]);
            break;
        case Origin::Form::quadlet:
            loosen_flags(document_["flags"]);
            break;
        case Origin::Form::pod:
            loosen_pod(document_["pod"]["spec"]);
            break;
        default:
            loosen_bundle();
        }
        loosened_.application.document = document_.dump();
        return loosened_;
    }

private:
    /// Its line is the first that has the word, from the container's name on if there is one.
    void note(const std::string& key, const std::string& word) {
        const Application& application = loosened_.application;
        const std::string text = lower_case(text_);
        const auto start =
            application.form == Origin::Form::compose ? text_.find(application.name + ":") : 0;
        const auto at = std::min(text.find(lower_case(word), start), text.rfind(lower_case(word)));
        const auto line =
            at == std::string::npos ? 1 : 1 + std::ranges::count(text.substr(0, at), '\n');
        loosened_.lacks.push_back({.key = printable(key),
                                   .value = {},
                                   .place = fmt::format("{}:{}", application.file.string(), line),
                                   .is_in_baseline = true});
    }

    void erase(Json& object, const char* key) {
        if (object.erase(key) > 0) {
            note(key, key);
        }
    }

    void erase_memory_limit(Json& container, const char* limits) {
        if (const Json::json_pointer at(limits); container.contains(at / "memory")) {
            erase(container[at], "memory");
        }
    }

    /// False if the source is a path of the host's for which no copy has a stand-in.
    bool open_up(const std::string& source, const std::string& target, bool is_read_only = true) {
        Application& application = loosened_.application;
        if (application.data.contains(source)) {
            application.written.insert(source);
        } else if (source.starts_with('/')) {
            return false;
        }
        note("options on " + target, target);
        if (is_read_only) {
            loosened_.lacks.back().promise = {Promise::Kind::read_only_mount, target};
        }
        return true;
    }

    void loosen_service(Json& service) {
        erase(service, "tmpfs");
        erase(service, "ulimits");
        erase(service, "mem_limit");
        service.erase("memswap_limit");
        erase_memory_limit(service, "/deploy/resources/limits");
        for (Json& volume : service["volumes"] = service.value("volumes", Json::array())) {
            const std::string target = volume["target"];
            const Json::json_pointer options("/driver_opts");
            const Json named = document_.value("volumes", Json::object())
                                   .value(volume.value("source", ""), Json::object());
            const bool has_options = named.contains(options) && volume["type"] == "volume" &&
                                     !binds_its_device(named.at(options).value("o", ""));
            if ((volume["type"] == "tmpfs" || has_options) && open_up("", target, false)) {
                volume = {{"type", "volume"}, {"target", target}};
            } else if (volume.value("read_only", false) &&
                       open_up(named.value(options / "device", volume.value("source", "")),
                               target)) {
                volume.erase("read_only");
            }
        }
    }

    void loosen_flags(Json& flags) {
        Strings kept;
        for (const std::string flag : flags) {
            const std::string name = flag.substr(2, flag.find('=') - 2);
            if (has(split("gidmap memory memory-swap subgidname subuidname tmpfs uidmap ulimit"),
                    name)) {
                note(name, replace_all(name, "name", "map"));
                continue;
            }
            const bool is_mount = name == "volume" || name == "mount";
            const MountFlag mount = is_mount ? parse_mount_flag(flag) : MountFlag{};
            const std::string open = is_mount ? without_mount_options(flag, restricting) : flag;
            kept.push_back(open != flag && open_up(mount.source, mount.target, mount.is_read_only)
                               ? open
                               : flag);
        }
        flags = kept;
    }

    void loosen_pod(Json& spec) {
        Json& own = spec["containers"][0];
        erase_memory_limit(own, "/resources/limits");
        for (Json& mount : own["volumeMounts"] = own.value("volumeMounts", Json::array())) {
            for (const Json& volume : spec["volumes"]) {
                // The kubelet mounts these read-only, whatever the file says.
                const bool is_fixed =
                    std::ranges::any_of(split("configMap downwardAPI projected secret"),
                                        [&](const auto& kind) { return volume.contains(kind); });
                if (volume["name"] == mount["name"] && mount.value("readOnly", false) &&
                    !is_fixed &&
                    open_up(volume.value(Json::json_pointer("/hostPath/path"), ""),
                            mount["mountPath"])) {
                    mount.erase("readOnly");
                    mount.erase("recursiveReadOnly");
                }
            }
        }
    }

    void loosen_bundle() {
        erase(document_["process"], "rlimits");
        for (Json& mount : document_["mounts"] = document_.value("mounts", Json::array())) {
            const Strings options = mount.value("options", Strings{});
            const std::string target = mount["destination"];
            if (options != without_options(options, restricting) &&
                !is_kernels_mount_point(target) &&
                open_up(mount.value("source", ""), target, has(options, "ro"))) {
                mount["options"] = without_options(options, restricting);
            }
        }
    }

    Loosened loosened_;
    Json document_;
    std::string text_;
};

} // namespace

Loosened loosened(const Application& application) {
    try {
        return Loosener(application).finish();
    } catch (const Json::exception& error) {
        reject_wrong_type(application, error);
    }
}

} // namespace stackrig
