#include "layers/capabilities.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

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
    ConfigReader(const Node& root, const Source& source)
        : root_(root), source_(source), bundle_(fs::absolute(source.file).parent_path()),
          policy_(Origin::Form::oci_config, source.file, bundle_.filename()) {}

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
        append(policy_.application().grants, filtered(lacking.lines, [](const std::string& line) {
                   return line.starts_with("/linux/") && !line.starts_with("/linux/resources/");
               }));
        read_application();
        return policy_.finish();
    }

private:
    void read_application() {
        Application& application = policy_.application();
        const Node* path = root_.below({"root", "path"});
        const Node* arguments = root_.below({"process", "args"});
        if (path == nullptr || arguments == nullptr || !is_present(bundle_ / path->text())) {
            return;
        }
        application.document = bundle_document(plain_text(source_), bundle_);
        application.entrypoint = arguments->strings();
        application.add_secrets_among(*application.entrypoint, join(*application.entrypoint, " "));
        const fs::path root = fs::canonical(bundle_ / path->text());
        application.data.insert(root);
        application.written.insert(root);
        const Node* variables = root_.below({"process", "env"});
        for (const std::string& each : variables == nullptr ? Strings{} : variables->strings()) {
            application.add_secret(each.substr(0, each.find('=')), each.substr(each.find('=') + 1));
        }
        const Node* spaces = root_.below({"linux", "namespaces"});
        for (const std::string type : {"ipc", "mount", "network", "pid"}) {
            if (spaces == nullptr || !contains(json_of(*spaces), R"("type":")" + type + '"')) {
                application.shared.push_back("the host's " + type + " namespace");
            }
        }
        for (const Strings& keys :
             {Strings{"hooks"}, {"linux", "devices"}, {"linux", "netDevices"}}) {
            if (const Node* field = root_.below(keys);
                field != nullptr && json_of(*field).size() > 2) {
                application.shared.push_back(field->key() + " (" + field->place() + ")");
            }
        }
    }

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
            policy_.grant(field, true);
        } else if (key == "readonly" && member.flag()) {
            policy_.harden(field, {Promise::Kind::read_only_root});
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
        } else if (has(split("maskedPaths memory readonlyPaths unified"), key)) {
            policy_.harden(field);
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
        const Node* ambient = member.find("ambient");
        policy_.note_not_ambient(
            field, kept & ~policy_.capabilities(field, ambient == nullptr ? Strings{}
                                                                          : ambient->strings()));
        for (const char* set : {"bounding", "effective", "permitted"}) {
            policy_.application().grants.push_back(
                std::string("/process/capabilities/") + set + "=" +
                toml_list(capability_names(kept | usual_container_capabilities())));
        }
        if (kept == all_capabilities()) {
            policy_.pass_on(field);
        } else {
            policy_.ask(CapDropRule{all_capabilities() & ~kept}, field);
        }
    }

    /// A directory of data is no loss, so the baseline has it too, and neither writes the original.
    void read_mounts(const Node& member) {
        std::vector<Node> kept;
        for (const Node& mount : member.list()) {
            const Strings options =
                mount.find("options") == nullptr ? Strings{} : mount.at("options").strings();
            if (!is_bind_mount(mount.text_or("type"), options)) {
                kept.push_back(mount);
                continue;
            }
            const fs::path source = fs::weakly_canonical(bundle_ / mount.at("source").text());
            const bool gives_power = policy_.mount(field_of(mount), source, has(options, "ro"));
            const bool has_stand_in = policy_.application().written.contains(source);
            Node::Table bind{
                filtered(mount.members(), [](const Node& each) { return each.key() != "source"; })};
            bind.members.emplace_back(
                "", "source", has_stand_in ? stand_in_for(source, "").string() : source.string());
            if (gives_power) {
                kept.emplace_back(mount.place(), mount.key(), bind);
            } else {
                policy_.application().volumes.push_back("/mounts=[" + json_of({"", "", bind}) +
                                                        "]");
            }
        }
        policy_.pass_on(field_in("", {member.place(), member.key(), kept}));
    }

    /// The user namespace goes with its maps, so that either can be tried without the other.
    void read_namespaces(const Node& member, const ContainerField& field) {
        std::vector<Node> others;
        for (const Node& space : member.list()) {
            if (space.find("path") != nullptr && !space.at("path").is_blank()) {
                policy_.cannot_share(field);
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
    const Source& source_;
    fs::path bundle_;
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

PolicyFile parse_oci_config(const Node& root, const Source& source) {
    return ConfigReader(root, source).read();
}

} // namespace stackrig
