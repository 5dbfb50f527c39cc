// Makes of an application's document one that lacks what may deny its baseline some work.
#include "host/mounts.hpp"
#include "policies/containers/application.hpp"
#include "policies/containers/promises.hpp"
#include "policies/containers/readers.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::json;

const Strings restricting = split("nodev noexec nosuid nr_inodes readonly ro rro size tmpfs-size");
/// Engines give the kernel's file systems the options above, and not these.
const Strings hiding = split("hidepid subset");

std::string text_of(const Json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
}

/// For "/tmp:size=1m,noexec".
Promises tmpfs_promises(const std::string& mount) {
    const auto colon = std::min(mount.find(':'), mount.size());
    Strings options = split(mount.substr(colon), ":,");
    // Engines add these unless they are told not to.
    for (const std::string power : {"dev", "suid"}) {
        if (!has(options, power)) {
            add_once(options, "no" + power);
        }
    }
    return mount_promises(mount.substr(0, colon), options);
}

Promises shm_promises(const std::string& size) {
    return mount_promises("/dev/shm", {"size=" + size});
}

bool is_below_default_shm(const std::string& size) {
    constexpr std::int64_t default_kib = 64 << 10;
    const Promises promises = shm_promises(size);
    return !promises.empty() && promises[0].most < default_kib;
}

/// For one of Podman's flags that is no mount.
Promises flag_promises(const std::string& name, const std::string& value) {
    if (name == "tmpfs") {
        return tmpfs_promises(value);
    }
    if (name == "cpus") {
        return cpu_promises(value);
    }
    if (name == "shm-size") {
        return shm_promises(value);
    }
    if (name == "memory") {
        return memory_promises(value);
    }
    if (const Strings parts = split(value, "=:"); name == "ulimit" && parts.size() > 1) {
        return rlimit_promises(parts.front(), parts.back());
    }
    return name == "memory-swap" ? swap_promises(value) : Promises{Promise{}};
}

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
        if (loosened_.application.form != Origin::Form::oci_config) {
            hold_to("the file's mounts", "",
                    {{.kind = Promise::Kind::declared_mounts, .mounts = mounts_}});
        }
        // Some engines leave these writable.
        for (const auto& [point, target] : read_only_below_) {
            const Promise promise{Promise::Kind::mount_option, point, "ro"};
            if (!mounts_.contains(point)) {
                loosened_.lacks.push_back(hold_to("options on " + target, target, {promise}));
                loosened_.lacks.back().promise = promise;
            }
        }
        loosened_.application.document = document_.dump();
        return loosened_;
    }

private:
    /// Its line is the first that has the word, from the container's name on if there is one.
    OtherSetting hold_to(const std::string& key, const std::string& word,
                         const Promises& promises) {
        const Application& application = loosened_.application;
        const std::string text = lower_case(text_);
        const auto start =
            application.form == Origin::Form::compose ? text_.find(application.name + ":") : 0;
        const auto at = std::min(text.find(lower_case(word), start), text.rfind(lower_case(word)));
        const auto line =
            at == std::string::npos ? 1 : 1 + std::ranges::count(text.substr(0, at), '\n');
        OtherSetting setting{.key = printable(key),
                             .value = {},
                             .place = fmt::format("{}:{}", application.file.string(), line)};
        for (const Promise& promise : promises) {
            loosened_.promised.emplace_back(setting).promise = promise;
        }
        return setting;
    }

    /// The same, for what the loosened application goes without.
    void note(const std::string& key, const std::string& word, const Promises& promises) {
        loosened_.lacks.emplace_back(hold_to(key, word, promises)).is_in_baseline = true;
    }

    void hold_to_cpus(const Json& container, const char* key) {
        if (const Json::json_pointer at(key); container.contains(at)) {
            hold_to(at.back(), at.back(), cpu_promises(text_of(container[at])));
        }
    }

    /// `promises_of` takes each entry of the key's value, or that value if it is only one.
    void erase(Json& object, const char* key,
               const std::function<Promises(const std::string&, const Json&)>& promises_of) {
        if (!object.contains(key)) {
            return;
        }
        Promises promises;
        for (const auto& entry : object[key].items()) {
            append(promises, promises_of(entry.key(), entry.value()));
        }
        object.erase(key);
        note(key, key, promises);
    }

    void erase_memory_limit(Json& container, const char* limits, const char* key) {
        const bool is_decimal = loosened_.application.form == Origin::Form::pod;
        if (const Json::json_pointer at(limits); container.contains(at / key)) {
            erase(container[at], key, [&](const std::string&, const Json& size) {
                return memory_promises(text_of(size), is_decimal);
            });
        }
    }

    /// False if the source is a path of the host's for which no copy has a stand-in.
    bool open_up(const std::string& source, const std::string& target, const Strings& options) {
        Application& application = loosened_.application;
        if (source.starts_with('/') && (has(options, "ro") || has(options, "rro"))) {
            for (const fs::path& below : mounts_below(source)) {
                read_only_below_[target / below.lexically_relative(source)] = target;
            }
        }
        if (application.data.contains(source)) {
            application.written.insert(source);
        } else if (source.starts_with('/')) {
            hold_to("options on " + target, target, mount_promises(target, options));
            return false;
        }
        note("options on " + target, target, mount_promises(target, options));
        return true;
    }

    /// `source` may be the name of a volume.
    void declare(const std::string& source, const std::string& target) {
        mounts_.emplace(target,
                        source.empty() || source.starts_with('/') ? source : "volumes/" + source);
    }

    /// Compose binds the file of each, and has filled in its target.
    void declare_files(const Json& service, const char* kind) {
        for (const Json& use : service.value(kind, Json::array())) {
            const std::string name = use.at("source");
            const fs::path folder = kind == std::string("secrets") ? "/run/secrets" : "/";
            if (const auto file = Json::json_pointer() / kind / name / "file";
                document_.contains(file)) {
                declare(document_[file], folder / use.value("target", name));
            }
        }
    }

    void loosen_service(Json& service) {
        erase(service, "tmpfs",
              [](const std::string&, const Json& mount) { return tmpfs_promises(mount); });
        erase(service, "ulimits", [](const std::string& name, const Json& limit) {
            return rlimit_promises(
                name, text_of(limit.is_object() ? limit.value("hard", Json(0)) : limit));
        });
        erase_memory_limit(service, "", "mem_limit");
        erase(service, "memswap_limit",
              [](const std::string&, const Json& size) { return swap_promises(text_of(size)); });
        hold_to_cpus(service, "/cpus");
        hold_to_cpus(service, "/deploy/resources/limits/cpus");
        if (const std::string size = text_of(service.value("shm_size", Json(0)));
            is_below_default_shm(size)) {
            erase(service, "shm_size", [&](auto&&...) { return shm_promises(size); });
        } else {
            hold_to("shm_size", "shm_size", shm_promises(size));
        }
        if (service.value("ipc", "") == "none") {
            erase(service, "ipc", [](auto&&...) { return Promises{Promise{}}; });
        }
        if (service.contains("volumes_from")) {
            mounts_.emplace("/", Promise::any_data);
        }
        erase_memory_limit(service, "/deploy/resources/limits", "memory");
        declare_files(service, "configs");
        declare_files(service, "secrets");
        for (Json& volume : service["volumes"] = service.value("volumes", Json::array())) {
            const std::string target = volume["target"];
            const Json::json_pointer options("/driver_opts");
            const Json named = document_.value("volumes", Json::object())
                                   .value(volume.value("source", ""), Json::object());
            const std::string named_options = named.value(options / "o", "");
            const bool has_options = named.contains(options) && volume["type"] == "volume" &&
                                     !binds_its_device(named_options);
            const std::string source = named.value(options / "device", volume.value("source", ""));
            // A volume's name starts with its project's, which the command line may change.
            const std::string name = named.value("name", "");
            if (volume["type"] == "volume" && named.contains("name") &&
                name.ends_with("_" + source)) {
                mounts_.emplace(target, "_" + source);
            } else {
                declare(has_options || !source.starts_with('/') ? name : source, target);
            }
            Strings guards = split(has_options ? named_options : "", ",");
            if (const Json::json_pointer size("/tmpfs/size"); volume.contains(size)) {
                guards.push_back("size=" + text_of(volume[size]));
            }
            const bool is_read_only = volume.value("read_only", false);
            if (is_read_only) {
                guards.emplace_back("ro");
            }
            if ((volume["type"] == "tmpfs" || has_options) && open_up("", target, guards)) {
                volume = {{"type", "volume"}, {"target", target}};
            } else if (is_read_only && open_up(source, target, guards)) {
                volume.erase("read_only");
            }
        }
    }

    void loosen_flags(Json& flags) {
        Strings kept;
        for (const std::string flag : flags) {
            const std::string name = flag.substr(2, flag.find('=') - 2);
            const std::string value = flag.substr(flag.find('=') + 1);
            const std::string word = name == "shm-size" ? "shm" : replace_all(name, "name", "map");
            if (has(split("gidmap memory memory-swap subgidname subuidname tmpfs uidmap ulimit"),
                    name) ||
                flag == "--ipc=none" || (name == "shm-size" && is_below_default_shm(value))) {
                note(name, word, flag_promises(name, value));
                continue;
            }
            if (name == "cpus" || name == "shm-size") {
                hold_to(name, word, flag_promises(name, value));
            }
            const bool is_mount = name == "volume" || name == "mount";
            const MountFlag mount = is_mount ? parse_mount_flag(flag) : MountFlag{};
            if (is_mount && has(mount_options_in(flag), "O")) {
                // The source is only a layer of an overlay.
                declare("", mount.target);
                declare(mount.source, "");
            } else if (is_mount) {
                declare(mount.source, mount.target);
            }
            const std::string open = is_mount ? without_mount_options(flag, restricting) : flag;
            kept.push_back(
                open != flag && open_up(mount.source, mount.target, mount_options_in(flag)) ? open
                                                                                            : flag);
        }
        flags = kept;
    }

    void loosen_pod(Json& spec) {
        Json& own = spec["containers"][0];
        erase_memory_limit(own, "/resources/limits", "memory");
        hold_to_cpus(own, "/resources/limits/cpu");
        for (Json& mount : own["volumeMounts"] = own.value("volumeMounts", Json::array())) {
            for (Json& volume : spec["volumes"]) {
                if (volume["name"] != mount["name"]) {
                    continue;
                }
                const std::string path = volume.value(Json::json_pointer("/hostPath/path"), "");
                // Only the cluster knows where a claim's files are.
                mounts_.emplace(mount["mountPath"], path.empty() ? Promise::any_data : path);
                if (volume.value(Json::json_pointer("/emptyDir/medium"), "") == "Memory") {
                    erase(volume["emptyDir"], "sizeLimit", [](auto&&...) { return Promises{}; });
                }
                // The kubelet mounts these read-only, whatever the file says.
                const bool is_fixed =
                    std::ranges::any_of(split("configMap downwardAPI projected secret"),
                                        [&](const auto& kind) { return volume.contains(kind); });
                if (mount.value("readOnly", false) && !is_fixed &&
                    open_up(path, mount["mountPath"], {"ro"})) {
                    mount.erase("readOnly");
                    mount.erase("recursiveReadOnly");
                }
            }
        }
    }

    [[nodiscard]] bool image_has_files_in(const fs::path& folder) const {
        const fs::path root = document_.at("root").at("path").get<std::string>();
        std::error_code absent;
        return !fs::is_empty(root / folder.relative_path(), absent) && !absent;
    }

    void loosen_bundle() {
        erase(document_["process"], "rlimits", [](const std::string&, const Json& limit) {
            return rlimit_promises(limit.at("type"), text_of(limit.at("hard")));
        });
        for (Json& mount : document_["mounts"] = document_.value("mounts", Json::array())) {
            const Strings options = mount.value("options", Strings{});
            const std::string target = mount["destination"];
            declare(mount.value("source", ""), target);
            const auto restricts_shm = [](const std::string& option) {
                return option == "ro" ||
                       (option.starts_with("size=") && is_below_default_shm(option.substr(5)));
            };
            if (options != without_options(options, restricting) &&
                (target == "/dev/shm" ? std::ranges::any_of(options, restricts_shm)
                                      : !is_kernels_mount_point(target)) &&
                open_up(mount.value("source", ""), target, options)) {
                mount["options"] = without_options(options, restricting);
            } else if (options != without_options(options, hiding)) {
                note("options on " + target, target, {});
                mount["options"] = without_options(options, hiding);
            }
            if (mount.value("type", "") == "tmpfs" && !is_kernels_mount_point(target) &&
                !has(options, "tmpcopyup") && image_has_files_in(target)) {
                // Without the mount itself, a user other than root could not write there.
                note("the tmpfs on " + target, target, {});
                mount["options"].push_back("tmpcopyup");
            }
        }
    }

    Loosened loosened_;
    Json document_;
    std::string text_;
    /// As `Promise::mounts`.
    std::multimap<std::string, std::string> mounts_;
    /// The host's mounts that come with one that is to be read-only, each with that one's point.
    std::map<std::string, std::string> read_only_below_;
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
