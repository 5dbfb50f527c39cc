#include "layers/capabilities.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"

#include <algorithm>

namespace stackrig {
namespace {

struct ConfigSection {
    Strings path;
    Strings security;
    /// The keys that are no matter of security, or that hold another section.
    Strings harmless;
    Strings inner = {};
};

const std::vector<ConfigSection> config_sections{
    {{},
     {"mounts"},
     split("annotations domainname hooks hostname"),
     split("linux ociVersion process root")},
    {{"root"}, {"readonly"}, {"path"}},
    {{"process"},
     split("apparmorProfile capabilities noNewPrivileges rlimits selinuxLabel user"),
     split("args commandLine consoleSize cwd env execCPUAffinity ioPriority oomScoreAdj "
           "scheduler terminal")},
    {{"linux"},
     split("devices gidMappings maskedPaths mountLabel namespaces netDevices readonlyPaths "
           "rootfsPropagation seccomp sysctl uidMappings"),
     split("cgroupsPath intelRdt memoryPolicy personality timeOffsets"),
     {"resources"}},
    {{"linux", "resources"},
     split("devices memory pids unified"),
     split("blockIO cpu hugepageLimits network rdma")}};

bool opens_every_device(const Node& rule) {
    // Docker's default allows every device to be made, and none to be used.
    return rule.flag_at("allow") && rule.find("major") == nullptr &&
           rule.text_or("access", "rwm") != "m";
}

class ConfigReader {
public:
    ConfigReader(const Node& root, const fs::path& file)
        : root_(root), policy_(Origin::Form::oci_config, file) {}

    PolicyFile read() {
        // The file is a whole configuration, so what it lacks must go from the engine's default.
        ContainerField lacking{"absent fields", "", root_.place()};
        for (const ConfigSection& section : config_sections) {
            const std::string parent = section.path.empty() ? "" : "/" + join(section.path, "/");
            const Node* table = root_.below(section.path);
            for (const std::string& key : section.security) {
                if (key != "mounts" && (table == nullptr || table->find(key) == nullptr)) {
                    lacking.lines.push_back(std::string(parent).append("/").append(key) + "=null");
                }
            }
            for (const Node& member : table == nullptr ? std::vector<Node>{} : table->members()) {
                if (has(section.security, member.key())) {
                    read_field(member, field_in(parent, member));
                } else if (!has(section.inner, member.key())) {
                    policy_.leave_out(field_of(member), section.harmless,
                                      section.path.empty() ? section.inner : section.security);
                }
            }
        }
        policy_.pass_on(lacking);
        return policy_.finish();
    }

private:
    void read_field(const Node& member, const ContainerField& field) {
        const std::string& key = member.key();
        if (key == "seccomp") {
            policy_.ask_filter(member);
        } else if (key == "apparmorProfile" && !member.is_blank()) {
            policy_.ask_profile(field, member.text());
        } else if (key == "selinuxLabel" && !member.is_blank()) {
            if (const auto plain = check_context(member.text()); !plain) {
                member.fail(plain.error());
            }
            policy_.ask(selinux_rule(member.text()), field);
        } else if (key == "capabilities") {
            read_capabilities(member, field);
        } else if (key == "noNewPrivileges" && member.flag()) {
            policy_.ask(NoNewPrivsRule{}, field);
        } else if (key == "pids") {
            policy_.ask_limit(field, member.at("limit").integer(-1, kernel_pid_limit));
        } else if (key == "unified" && member.find("pids.max") != nullptr) {
            policy_.ask_limit(field,
                              parse_number<std::int64_t>(member.at("pids.max").text()).value_or(0));
        } else if (key == "mounts") {
            read_mounts(member);
        } else if (key == "devices" && std::ranges::any_of(member.list(), opens_every_device)) {
            policy_.cannot_apply(
                field,
                "a rule opens every device, which the rig cannot read back; name the devices");
        } else if (key == "readonly" && member.flag()) {
            policy_.pass_on(field, {Promise::Kind::read_only_root});
        } else if (key == "user") {
            const auto id = [&](const char* name) {
                const Node* number = member.find(name);
                return std::to_string(number == nullptr ? 0 : number->integer(0, UINT32_MAX));
            };
            member.allow_keys({"uid", "gid", "umask", "additionalGids", "username"});
            policy_.pass_on_user(field, id("uid") + ":" + id("gid"));
        } else if (key == "namespaces") {
            read_namespaces(member, field);
        } else if (key == "uidMappings") {
            read_maps(member, field);
        } else if (key != "gidMappings") {
            policy_.pass_on(field);
        }
    }

    void read_capabilities(const Node& member, const ContainerField& field) {
        member.allow_keys({"bounding", "effective", "permitted", "inheritable", "ambient"});
        CapabilitySet kept = 0;
        for (const Node& set : member.members()) {
            kept |= policy_.capabilities(field, set.strings());
        }
        if (kept == all_capabilities()) {
            policy_.pass_on(field);
        } else {
            policy_.ask(CapDropRule{all_capabilities() & ~kept}, field);
        }
    }

    /// The kernel's own file systems need nothing of the host's. The rest are volumes.
    void read_mounts(const Node& member) {
        std::vector<Node> kernels;
        for (const Node& mount : member.list()) {
            if (is_kernels_mount_point(mount.at("destination").text()) ||
                has(split("proc sysfs cgroup cgroup2 tmpfs"), mount.text_or("type", ""))) {
                kernels.push_back(mount);
            } else {
                policy_.leave_out({"volumes", {}, mount.place()}, {"volumes"}, {});
            }
        }
        policy_.pass_on(field_in("", {member.place(), member.key(), kernels}));
    }

    /// The user namespace goes with its maps, so that either can be tried without the other.
    void read_namespaces(const Node& member, const ContainerField& field) {
        std::vector<Node> others;
        for (const Node& space : member.list()) {
            if (space.find("path") != nullptr && !space.at("path").is_blank()) {
                policy_.cannot_apply(field,
                                     "the rig does not join a namespace that exists already");
            } else if (space.at("type").text() != "user" ||
                       root_.below({"linux", "uidMappings"}) == nullptr) {
                others.push_back(space);
            }
        }
        policy_.pass_on(field_in("/linux", {member.place(), member.key(), others}));
    }

    void read_maps(const Node& member, ContainerField field) {
        UserNsRule rule{UserNsRule::Map::shifted};
        for (const Node& range : member.list()) {
            if (range.at("hostID").integer(0, UINT32_MAX) == 0) {
                rule.map = UserNsRule::Map::identity;
            }
        }
        if (const Node* groups = root_.below({"linux", "gidMappings"})) {
            append(field.lines, field_in("/linux", *groups).lines);
        }
        const Node* spaces = root_.below({"linux", "namespaces"});
        const bool listed =
            spaces != nullptr && std::ranges::any_of(spaces->list(), [](const Node& space) {
                return space.at("type").text() == "user";
            });
        if (listed) {
            field.lines.emplace_back(R"(/linux/namespaces/-={"type":"user"})");
        }
        policy_.ask(rule, field, listed ? "" : "linux.namespaces lists no user namespace");
    }

    const Node& root_;
    ContainerPolicy policy_;
};

} // namespace

bool is_kernels_mount_point(const std::string& path) {
    return starts_with_any(path + "/", {"/dev/", "/proc/", "/sys/"});
}

Expected<> check_config_keys(const Strings& keys) {
    for (const auto& [path, security, harmless, inner] : config_sections) {
        Strings known = security;
        append(known, harmless);
        append(known, inner);
        if (keys.size() > path.size() && std::equal(path.begin(), path.end(), keys.begin()) &&
            !has(known, keys[path.size()])) {
            return because(unknown_name("field", keys[path.size()], known));
        }
    }
    return {};
}

PolicyFile parse_oci_config(const Node& root, const fs::path& file) {
    return ConfigReader(root, file).read();
}

} // namespace stackrig
