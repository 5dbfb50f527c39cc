// The command that Podman's generator has made of a Quadlet.
#include "host/files.hpp"
#include "policies/containers/container_policy.hpp"
#include "policies/containers/readers.hpp"
#include "policies/unit_syntax.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// The key that gives each flag, by how the flag starts. Any other comes from PodmanArgs.
const std::vector<std::pair<std::string, std::string>> quadlet_keys{
    {"--cap-add=", "AddCapability"},
    {"--cap-drop=", "DropCapability"},
    {"--cgroups=", "CgroupsMode"},
    {"--device=", "AddDevice"},
    {"--gidmap=", "GIDMap"},
    {"--group-add=", "GroupAdd"},
    {"--mount=", "Mount"},
    {"--network=", "Network"},
    {"--pids-limit=", "PidsLimit"},
    {"--pod", "Pod"},
    {"--read-only-tmpfs", "ReadOnlyTmpfs"},
    {"--read-only", "ReadOnly"},
    {"--security-opt=apparmor=", "AppArmor"},
    {"--security-opt=label=disable", "SecurityLabelDisable"},
    {"--security-opt=label=filetype:", "SecurityLabelFileType"},
    {"--security-opt=label=level:", "SecurityLabelLevel"},
    {"--security-opt=label=nested", "SecurityLabelNested"},
    {"--security-opt=label=type:", "SecurityLabelType"},
    {"--security-opt=mask=", "Mask"},
    {"--security-opt=no-new-privileges", "NoNewPrivileges"},
    {"--security-opt=seccomp=", "SeccompProfile"},
    {"--security-opt=unmask=", "Unmask"},
    {"--subgidname=", "SubGIDMap"},
    {"--subuidname=", "SubUIDMap"},
    {"--sysctl=", "Sysctl"},
    {"--uidmap=", "UIDMap"},
    {"--user=", "User"},
    {"--userns=", "UserNS"},
    {"--volume=", "Volume"}};

/// These tie a container to its unit, its name or its network, and a copy has its own.
const Strings flags_of_the_deployment = split(
    "--authfile --cgroup-parent --cidfile --conmon-pidfile --detach --dns --expose --health- "
    "--http-proxy --ip --label --log- "
    "--mac-address --name --network-alias --no-healthcheck --pidfile --publish --pull --replace "
    "--retry --rm --sdnotify");

const Strings ordinary_flags =
    split("--add-host --annotation --blkio- --cpu --entrypoint --env --hostname --init "
          "--interactive --memory --secret --shm-size --stop- --tmpfs --tty --tz --ulimit "
          "--workdir");

/// Whatever these grant is in a snapshot. Any other flag may open something where none looks.
const Strings flags_that_show =
    split("--cgroup --device --gidmap --group- --ipc --mount --network --passwd --pid --privileged "
          "--read-only --runtime --subgidname --subuidname --sysctl --systemd --uidmap --umask "
          "--unsetenv --userns --uts");

/// The keys of [Service] that do not confine Podman itself.
const Strings ordinary_service_keys = split(
    "CPU CacheDirectory ConfigurationDirectory Delegate Environment ExecCondition ExecReload "
    "ExecStart ExecStop IOSched IOWeight Kill Limit Log MemoryHigh MemoryLow MemoryMax MemoryMin "
    "MemorySwap Nice NotifyAccess OOM Remain Restart Runtime Slice Standard StartLimit "
    "StateDirectory Success Syslog Timeout Type Watchdog WorkingDirectory");

/// As systemd splits a command. The generator writes a blank or a control character by its number.
Strings command_words(const std::string& line) {
    Strings words;
    char quote = 0;
    bool is_between = true;
    for (std::size_t i = 0; i < line.size(); ++i) {
        char letter = line[i];
        if (quote == 0 && (letter == ' ' || letter == '\t')) {
            is_between = true;
            continue;
        }
        words.resize(words.size() + (std::exchange(is_between, false) ? 1 : 0));
        if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
            quote = quote == 0 ? letter : '\0';
            continue;
        }
        if (letter == '\\' && i + 3 < line.size() && line[i + 1] == 'x') {
            letter = static_cast<char>(parse_number<int>(line.substr(i + 2, 2), 16).value_or('?'));
            i += 3;
        } else if (letter == '\\' && i + 1 < line.size()) {
            const auto named = std::string_view("nrts").find(line[++i]);
            letter = named == std::string::npos ? line[i] : "\n\r\t "[named];
        }
        words.back() += letter;
    }
    return words;
}

class QuadletReader {
public:
    QuadletReader(const Source& source, const std::string& unit)
        : source_(source), policy_(Origin::Form::quadlet, source.file, source.file.stem()),
          written_(parse_unit_syntax(source, {"Container", "Quadlet"})),
          unit_(parse_unit_syntax({source.file, unit})) {}

    PolicyFile read() {
        for (const Assignment& line : unit_) {
            read_line(line);
        }
        const Strings words = filled_in_words("ExecStart");
        // Older generators leave an empty argument out.
        const auto arguments =
            std::ranges::count_if(filled_in_words("Exec"), [&](const std::string& word) {
                return !word.empty() || has(words, "");
            });
        const auto run = std::ranges::find(words, "run");
        if (words.end() - run < arguments + 2) {
            throw InputError(source_.file.string() + ":1: it runs no container; add Image=");
        }
        if (run - words.begin() > 1) {
            policy_.cannot_apply({"GlobalArgs", {}, place_of("GlobalArgs")},
                                 "it may set anything; move it into containers.conf");
        }
        const auto image = words.end() - arguments - 1;
        Application& application = policy_.application();
        application.images = {*image};
        if (arguments > 0) {
            application.command.emplace(image + 1, words.end());
            application.add_secrets_among(*application.command, source_.text);
        }
        for (const std::string& flag : joined_flags({run + 1, image})) {
            read_flag(starts_with_any(flag, {"--volume=", "--mount="}) ? with_volume_unit(flag)
                                                                       : flag);
        }
        if (std::ranges::none_of(kept_, [](auto& each) { return each.starts_with("--network"); })) {
            kept_.emplace_back("--network=none");
        }
        policy_.ask_to_drop(capabilities_, names_["DropCapability"], names_["AddCapability"]);
        application.document = fmt::format(R"({{"flags": {}, "owners": {{{}}}}})", toml_list(kept_),
                                           join(owners_, ", "));
        return policy_.finish();
    }

private:
    static std::string value_in(const std::vector<Assignment>& lines, const std::string& key) {
        const auto last = std::ranges::find(lines.rbegin(), lines.rend(), key, &Assignment::key);
        return last == lines.rend() ? "" : last->value;
    }

    /// A key that the file lacks has come from a drop-in.
    [[nodiscard]] std::string place_of(const std::string& key,
                                       const std::string& value = {}) const {
        const Assignment* same = first_that(written_, [&](const Assignment& each) {
            return each.key == key && contains(lower_case(each.value), lower_case(value));
        });
        same = same == nullptr ? first_with(written_, key, &Assignment::key) : same;
        return same == nullptr ? source_.file.string() + ":1" : same->place;
    }

    void read_line(const Assignment& line) {
        const ContainerField field{line.key, line.value, place_of(line.key)};
        if (line.section != "Service") {
            const auto is_key = [&](const auto& each) { return each.second == line.key; };
            if (line.section != "X-Container" && std::ranges::any_of(quadlet_keys, is_key)) {
                policy_.cannot_apply(field, "it has no effect in [" + line.section +
                                                "]; move it into [Container]");
            } else if (has(Strings{"NoNewPrivileges", "ReadOnly"}, line.key) &&
                       !line.value.empty() &&
                       !has(split("0 1 false no off on true yes"), lower_case(line.value))) {
                policy_.cannot_apply(field, "Podman takes that value for false; write true, with "
                                            "no quotes and no comment after it");
            }
        } else if (line.key == "ExecStartPost") {
            policy_.pass_on_unseen({line.key, {}, field.place});
        } else if (!starts_with_any(line.key, ordinary_service_keys)) {
            policy_.cannot_apply(field, "[Service] confines Podman itself; put that section in a "
                                        "drop-in, and give it with another --policy");
        } else if (line.key == "MemoryMax" && line.value.find_first_of("%i") == std::string::npos) {
            kept_.push_back("--memory=" + line.value);
        } else if (line.key == "Environment") {
            add_services_variables(command_words(line.value), field);
        } else if (line.key == "EnvironmentFile") {
            const fs::path file = filled_in(line.value.substr(line.value.starts_with('-') ? 1 : 0));
            add_services_variables(split(read_or_empty(file), "\n"), field);
        }
    }

    /// Podman itself has these in its environment.
    void add_services_variables(const Strings& lines, const ContainerField& field) {
        static const Strings read_by_podman =
            split("CONTAINERS_ CONTAINER_CONNECTION= CONTAINER_HOST= HOME= LD_ PODMAN_USERNS= "
                  "XDG_CONFIG_HOME=");
        for (const std::string& line : mapped(lines, trim)) {
            if (starts_with_any(line, read_by_podman)) {
                policy_.cannot_apply(field, line.substr(0, line.find('=')) +
                                                " changes Podman's settings; take it out, and give "
                                                "those settings with another --policy");
            }
        }
        add_variables(lines);
    }

    void add_variables(const Strings& lines) {
        for (const std::string& line : lines) {
            const auto equals = line.find('=');
            if (equals != std::string::npos) {
                const std::string value = join(command_words(line.substr(equals + 1)), " ");
                variables_[line.substr(0, equals)] = value;
                policy_.application().add_secret(line.substr(0, equals), value);
            }
        }
    }

    /// systemd splits the value of a variable that is a word by itself, with no braces.
    Strings filled_in_words(const std::string& key) {
        Strings words;
        for (const std::string& word : command_words(value_in(unit_, key))) {
            append(words, word.starts_with('$') && !starts_with_any(word, {"${", "$$"})
                              ? command_words(variables_[word.substr(1)])
                              : Strings{filled_in(word)});
        }
        return words;
    }

    /// With the specifiers and variables that systemd would fill in for a system's unit.
    [[nodiscard]] std::string filled_in(const std::string& word) {
        const std::string name = source_.file.stem();
        const std::map<char, std::string> specifiers{
            {'%', "%"},    {'C', "/var/cache"},      {'E', "/etc"},     {'L', "/var/log"},
            {'N', name},   {'S', "/var/lib"},        {'T', "/tmp"},     {'U', "0"},
            {'G', "0"},    {'h', "/root"},           {'p', name},       {'t', "/run"},
            {'u', "root"}, {'n', name + ".service"}, {'V', "/var/tmp"}, {'i', ""}};
        std::string text;
        for (std::size_t i = 0; i < word.size(); ++i) {
            const char next = i + 1 < word.size() ? word[i + 1] : '\0';
            const auto end = word.find('}', i);
            if (word[i] == '%' && specifiers.contains(next)) {
                text += specifiers.at(word[++i]);
            } else if (word[i] == '$' && next == '{' && end != std::string::npos) {
                text += variables_[word.substr(i + 2, end - i - 2)];
                i = end;
            } else {
                i += word[i] == '$' && next == '$' ? 1 : 0;
                text += word[i];
            }
        }
        return text;
    }

    /// Each as one word, under its long name.
    static Strings joined_flags(const Strings& words) {
        static const std::map<std::string, std::string> long_names{
            {"--net", "--network"},  {"-d", "--detach"}, {"-e", "--env"},    {"-h", "--hostname"},
            {"-i", "--interactive"}, {"-l", "--label"},  {"-m", "--memory"}, {"-p", "--publish"},
            {"-t", "--tty"},         {"-u", "--user"},   {"-v", "--volume"}, {"-w", "--workdir"}};
        Strings flags;
        for (const std::string& word : words) {
            const std::string name = word.substr(0, word.find('='));
            if (!flags.empty() && (!word.starts_with('-') || parse_number<int>(word))) {
                flags.back() += "=" + word;
            } else {
                flags.push_back(long_names.contains(name)
                                    ? long_names.at(name) + word.substr(name.size())
                                    : word);
            }
        }
        return flags;
    }

    /// The lines of the .volume file that makes the volume of this name, if one does.
    std::vector<Assignment> volume_unit(const std::string& name) {
        for (const fs::path& file : list_directory(fs::absolute(source_.file).parent_path())) {
            if (file.extension() != ".volume") {
                continue;
            }
            std::vector<Assignment> lines =
                filtered(parse_unit_syntax({file, read_input(file)}, {"Volume", "Quadlet"}),
                         [](const Assignment& each) { return each.section == "Volume"; });
            const Assignment* given = first_with(lines, "VolumeName", &Assignment::key);
            if (name == (given == nullptr ? "systemd-" + file.stem().string() : given->value)) {
                policy_.attach(file);
                policy_.cannot_merge(file.string() + ".d");
                return lines;
            }
        }
        return {};
    }

    /// A volume that binds a path of the host's becomes that path.
    std::string with_volume_unit(std::string flag) {
        static const Strings repeated = split("Copy Group Label ServiceName User VolumeName");
        const MountFlag mount = parse_mount_flag(flag);
        const std::vector<Assignment> lines = volume_unit(mount.source);
        const auto value = [&](const char* key) { return filled_in(value_in(lines, key)); };
        const bool is_plain = flag.starts_with("--volume=");
        if (is_plain && has(Strings{"bind", "rbind"}, value("Options")) &&
            value("Device").starts_with('/')) {
            return flag.replace(mount.source_start, mount.source.size(), value("Device"));
        }
        for (const Assignment& line : lines) {
            const bool is_owner = line.key == "User" || line.key == "Group";
            if (!has(repeated, line.key) ||
                (is_owner && (!is_plain || !parse_number<std::uint32_t>(line.value)))) {
                policy_.cannot_apply({line.key, line.value, line.place},
                                     "a private copy cannot have such a volume; check a file that "
                                     "has a plain one in its place");
            }
        }
        if (is_plain && !(value("User") + value("Group")).empty()) {
            add_once(owners_, fmt::format("{}: [{}, {}]", toml_quote(mount.source),
                                          parse_number<std::uint32_t>(value("User")).value_or(0),
                                          parse_number<std::uint32_t>(value("Group")).value_or(0)));
        }
        return flag;
    }

    /// `place` is that of a line in another file.
    void read_flag(const std::string& flag, const std::string& place = {}) {
        const std::string name = flag.substr(0, flag.find('='));
        const std::string value = flag.substr(std::min(name.size() + 1, flag.size()));
        const auto* known = first_that(
            quadlet_keys, [&](const auto& each) { return flag.starts_with(each.first); });
        const std::string key =
            known == nullptr ? name.substr(std::min(name.find_first_not_of('-'), name.size()))
                             : known->second;
        const ContainerField field{
            key,
            value,
            place.empty() ? place_of(known == nullptr ? "PodmanArgs" : key, value) : place,
            {flag}};
        Application& application = policy_.application();
        if (name == "--health-cmd") {
            application.health_check =
                value == "none" ? Strings{} : listed_or(value, {"/bin/sh", "-c", value});
            application.add_secrets_among(*application.health_check, source_.text);
        } else if (name == "--entrypoint") {
            application.entrypoint = listed_or(value, {value});
        } else if (name == "--env") {
            add_variables({value});
        } else if (name == "--env-file") {
            add_variables(split(read_or_empty(value), "\n"));
            policy_.attach(value);
        }
        if (starts_with_any(name, flags_of_the_deployment) && name != "--ipc") {
            return;
        }
        if ((starts_with_any(name, ordinary_flags) && name != "--env-host") ||
            !read_security(name, field)) {
            kept_.push_back(flag);
        }
    }

    [[nodiscard]] Strings listed_or(const std::string& value, const Strings& otherwise) const {
        if (!value.starts_with("[\"")) {
            return otherwise;
        }
        const Strings words =
            parse_json(R"({"words": )" + value + "}", source_.file).root.at("words").strings();
        return words[0].starts_with("CMD") ? health_command(words) : words;
    }

    /// A copy gets as flags of its own what the pod would hand on to it. False if the rig cannot
    /// tell what that is.
    bool read_pod() {
        static const Strings harmless =
            split("AddHost DNS DNSOption DNSSearch ExitPolicy HostName IP IP6 Label NetworkAlias "
                  "PodName PublishPort ServiceName ShmSize");
        static const Strings handed_on = split("GIDMap Network SubGIDMap SubUIDMap UIDMap UserNS");
        const fs::path pod = source_.file.parent_path() / value_in(unit_, "Pod");
        if (pod.extension() != ".pod" || !is_present(pod)) {
            return false;
        }
        policy_.attach(pod);
        policy_.cannot_merge(pod.string() + ".d");
        policy_.cannot_merge(pod.parent_path() / "pod.d");
        for (const Assignment& line :
             parse_unit_syntax({pod, read_input(pod)}, {"Pod", "Quadlet"})) {
            if (line.section != "Pod" || has(harmless, line.key)) {
                continue;
            }
            if (!has(handed_on, line.key) || line.value.ends_with(".container")) {
                policy_.cannot_share({line.key, line.value, line.place});
                continue;
            }
            const auto flag =
                std::ranges::find(quadlet_keys, line.key, [](auto& each) { return each.second; });
            for (const std::string& value : command_words(line.value)) {
                read_flag(flag->first + filled_in(value), line.place);
            }
        }
        return true;
    }

    /// Whether a copy of the application leaves the flag out.
    bool read_security(const std::string& name, const ContainerField& field) {
        const std::string& value = field.value;
        if (name == "--cap-add" || name == "--cap-drop") {
            append(names_[field.key], split(value, ","));
            capabilities_ = {field.key, join(names_[field.key], " "), field.place,
                             with(capabilities_.lines, field.lines)};
            return name == "--cap-drop";
        }
        if (name == "--security-opt") {
            // Podman looks for a profile from the service's directory.
            return policy_.read_option(field, fs::path("/") / value_in(unit_, "WorkingDirectory"));
        }
        if (name == "--pids-limit") {
            const auto tasks = parse_number<std::int64_t>(value);
            if (!tasks || *tasks > kernel_pid_limit) {
                throw InputError(field.place +
                                 ": PidsLimit= is no number of tasks; write one, or -1");
            }
            policy_.ask_limit(field, *tasks);
            return *tasks > 0;
        }
        if (name == "--userns" && starts_with_any(value, {"auto", "nomap"})) {
            policy_.ask(UserNsRule{UserNsRule::Map::shifted}, field);
            return true;
        }
        if (name == "--read-only" && (value.empty() || value == "true")) {
            policy_.harden(field, {Promise::Kind::read_only_root});
            return true;
        }
        if (name == "--network" && value != "host" &&
            !starts_with_any(value, {"ns:", "container:"})) {
            return true;
        }
        if ((name == "--cgroups" && value != "disabled") ||
            (name.starts_with("--pod") && read_pod())) {
            return true;
        }
        read_grant(name, field);
        return false;
    }

    void read_grant(const std::string& name, const ContainerField& field) {
        const std::string& value = field.value;
        // Podman may write in the one, and mounts whatever matches the other.
        const bool depends_on_host = contains(value, "upperdir=") || contains(value, "type=glob");
        if (name == "--user") {
            policy_.pass_on_user(field, value);
        } else if ((name == "--volume" || name == "--mount") && !depends_on_host) {
            if (const MountFlag mount = parse_mount_flag(field.lines[0]);
                mount.source.starts_with('/')) {
                policy_.mount(field, mount.source, mount.is_read_only);
            }
        } else if (name == "--privileged" && value != "false") {
            policy_.grant_privilege(field);
        } else if (starts_with_any(name, {"--pod", "--rootfs", "--volumes-from", "--env-host"}) ||
                   starts_with_any(value, {"ns:", "container:"}) || depends_on_host ||
                   (value.starts_with('/') && !name.starts_with("--device"))) {
            policy_.cannot_share(field);
        } else if (!starts_with_any(name, flags_that_show)) {
            policy_.pass_on_unseen(field);
        } else {
            policy_.grant(field, value == "host" || name.starts_with("--device"));
            if (value.starts_with("keep-id")) {
                policy_.warn(field.place + ": keep-id is meant for a user's own Podman, which is "
                                           "--engine podman-rootless with --user");
            }
        }
    }

    const Source& source_;
    ContainerPolicy policy_;
    std::vector<Assignment> written_;
    std::vector<Assignment> unit_;
    std::map<std::string, std::string> variables_;
    /// The flags of a copy.
    Strings kept_;
    /// As members of a JSON object: the UID and GID of each volume whose unit gives them.
    Strings owners_;
    ContainerField capabilities_;
    std::map<std::string, Strings> names_;
};

/// Where the sign stands that a mount's options follow.
std::size_t options_mark(const std::string& flag) {
    return flag.starts_with("--mount=") ? flag.find('=') : flag.rfind(':');
}

} // namespace

MountFlag parse_mount_flag(const std::string& flag) {
    const auto start = flag.find('=') + 1;
    if (flag.starts_with("--volume=")) {
        const Strings parts = split(flag.substr(start), ":");
        return parts.size() < 2 ? MountFlag{.target = flag.substr(start)}
                                : MountFlag{parts[0], start, parts[1],
                                            parts.size() > 2 && has(split(parts[2], ","), "ro")};
    }
    MountFlag mount;
    for (const std::string& part : split(flag.substr(start), ",")) {
        if (starts_with_any(part, {"source=", "src="}) && !contains(flag, "type=image")) {
            mount.source = part.substr(part.find('=') + 1);
            mount.source_start = flag.find(part, start) + part.find('=') + 1;
        }
        if (starts_with_any(part, {"destination=", "dest=", "dst=", "target="})) {
            mount.target = part.substr(part.find('=') + 1);
        }
        mount.is_read_only |= has(split("ro ro=true readonly readonly=true"), part);
    }
    return mount;
}

Strings without_options(const Strings& options, const Strings& names) {
    return filtered(options, [&](const std::string& each) {
        return !has(names, each.substr(0, each.find('=')));
    });
}

Strings mount_options_in(const std::string& flag) {
    return split(flag.substr(options_mark(flag) + 1), ",");
}

std::string without_mount_options(const std::string& flag, const Strings& names) {
    const Strings rest = without_options(mount_options_in(flag), names);
    const auto mark = options_mark(flag);
    return rest.empty() ? flag.substr(0, mark) : flag.substr(0, mark + 1) + join(rest, ",");
}

PolicyFile parse_quadlet(const Source& source, const std::string& unit) {
    return QuadletReader(source, unit).read();
}

} // namespace stackrig
