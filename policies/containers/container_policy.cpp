#include "policies/containers/container_policy.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/mount_views.hpp"
#include "layers/capabilities.hpp"
#include "policies/containers/readers.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

ContainerPolicy::ContainerPolicy(Origin::Form form, fs::path file, std::string container)
    : application_{form, std::move(file), std::move(container)} {}

void ContainerPolicy::ask(Rule rule, const ContainerField& field, const std::string& doubt) {
    std::erase_if(file_.policies,
                  [&](const Policy& each) { return each.layer() == layer_of(rule); });
    file_.policies.push_back(
        {.name = {},
         .rule = std::move(rule),
         .origin = {.lines = field.lines, .doubt = doubt, .places = {field.place}}});
}

void ContainerPolicy::take_filter(const Source& source, const std::string& place,
                                  const Strings& lines) {
    const PolicyFile inner = parse_seccomp_profile(source);
    for (const Policy& policy : inner.policies) {
        if (const auto* others = std::get_if<SettingsRule>(&policy.rule)) {
            append(others_.settings, others->settings);
        } else {
            ask(policy.rule, {{}, {}, place, lines});
        }
    }
    append(file_.warnings, inner.warnings);
}

void ContainerPolicy::ask_filter(const Node& profile) {
    take_filter({application_.file, json_of_profile(profile)}, profile.place(), {});
}

bool ContainerPolicy::ask_filter_in(const fs::path& path, const Strings& lines) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) {
        return false;
    }
    take_filter({path, read_input(path)}, path.string() + ":1", lines);
    attach(path);
    return true;
}

void ContainerPolicy::ask_profile(const ContainerField& field, const std::string& profile) {
    if (profile == "unconfined") {
        lifted_.profile = true;
        lift(field);
    } else if (const auto plain = check_label(profile); !plain) {
        throw InputError(field.place + ": " + plain.error());
    } else {
        ask(apparmor_rule(profile), field);
    }
}

void ContainerPolicy::ask_domain(const ContainerField& field, const std::string& type) {
    const std::string context = "system_u:system_r:" + type + ":s0";
    if (const auto plain = check_context(context); !plain) {
        throw InputError(field.place + ": " + plain.error());
    }
    ask(selinux_rule(context), field);
}

void ContainerPolicy::ask_limit(const ContainerField& field, std::int64_t tasks) {
    if (tasks > 0) {
        ask(PidsMaxRule{static_cast<std::uint64_t>(tasks)}, field);
    } else {
        lift(field);
    }
}

CapabilitySet ContainerPolicy::capabilities(const ContainerField& field, const Strings& names) {
    CapabilitySet set = 0;
    for (const std::string& name : names) {
        const auto named = upper_case(name) == "ALL" ? all_capabilities() : capability_named(name);
        if (!named) {
            cannot_apply(field,
                         unknown_name("capability", name, capability_names(all_capabilities())));
        }
        set |= named.value_or(0);
    }
    return set;
}

void ContainerPolicy::ask_to_drop(const ContainerField& field, const Strings& drop,
                                  const Strings& add, const std::string& doubt) {
    CapabilitySet dropped = capabilities(field, drop);
    const CapabilitySet added = capabilities(field, add);
    lifted_.capabilities |= added;
    if (dropped == all_capabilities() && added != all_capabilities()) {
        dropped &= ~added;
    }
    if (dropped != 0) {
        ask(CapDropRule{dropped}, field, doubt);
    } else if (added != 0) {
        pass_on(field);
        others_.settings.back().only_gives = true;
    }
    // Podman makes them ambient.
    note_not_ambient(field, application_.form == Origin::Form::quadlet ? 0 : added);
    // Podman's defaults lack these three.
    const CapabilitySet usual =
        usual_container_capabilities() & ~capabilities(field, {"AUDIT_WRITE", "MKNOD", "NET_RAW"});
    if ((added & ~usual) != 0) {
        append(
            application_.grants,
            application_.form == Origin::Form::pod
                ? Strings{pod_container + "/securityContext/capabilities/add=" + toml_list(add)}
                : filtered(field.lines, [](auto& line) { return line.starts_with("--cap-add"); }));
    }
}

void ContainerPolicy::note_not_ambient(const ContainerField& field, CapabilitySet added) {
    added_ = added;
    place_of_added_ = field.place;
    // No namespace holds what these can do.
    if ((added &
         capabilities(field,
                      split("BPF MAC_ADMIN SYS_ADMIN SYS_BOOT SYS_MODULE SYS_RAWIO SYS_TIME"))) !=
        0) {
        application_.shared.push_back("a capability over the host (" + field.place + ")");
    }
}

bool ContainerPolicy::read_option(const ContainerField& field, const fs::path& directory) {
    const std::string& text = field.value;
    const auto mark = text.find_first_of(":=");
    const std::string name = text.substr(0, mark);
    const std::string value = mark == std::string::npos ? "" : text.substr(mark + 1);
    const std::string label = value.substr(value.find(':') + 1);
    if (name == "no-new-privileges" &&
        has(split("1 t true"), lower_case(value.empty() ? "t" : value))) {
        ask(NoNewPrivsRule{}, field);
    } else if (name == "apparmor" && !value.empty()) {
        ask_profile(field, value);
        return value != "unconfined";
    } else if (name == "label" && value.starts_with("type:")) {
        ask_domain(field, label);
    } else if (name == "label" && value.starts_with("level:")) {
        harden(field, {Promise::Kind::selinux_level, label});
    } else if (name == "mask") {
        harden(field);
    } else if (name == "unmask" || name == "systempaths") {
        const bool is_all = name == "systempaths" || upper_case(value) == "ALL";
        append(lifted_.paths, is_all ? Lifted::every_path : split(value, ":"));
        lift(field);
        return false;
    } else if (value == "unconfined" || value == "disable") {
        lifted_.filter |= name == "seccomp";
        lift(field);
        return false;
    } else if (name != "seccomp" || value == "builtin") {
        grant(field);
        return false;
    } else if (!ask_filter_in(directory / value)) {
        throw InputError(printable(fmt::format(
            "{}: there is no profile {}; check its path, which starts from {}", field.place,
            (directory / value).string(), fs::absolute(directory / "").string())));
    }
    return true;
}

void ContainerPolicy::pass_on(const ContainerField& field, Promise promise) {
    others_.settings.push_back({.key = printable(field.key),
                                .value = printable(field.value),
                                .place = field.place,
                                .lines = field.lines,
                                .promise = std::move(promise)});
}

void ContainerPolicy::harden(const ContainerField& field, Promise promise) {
    pass_on(field, std::move(promise));
    others_.settings.back().hardens = true;
}

void ContainerPolicy::pass_on_unseen(const ContainerField& field) {
    pass_on(field);
    others_.settings.back().may_loosen = true;
}

void ContainerPolicy::pass_on_user(ContainerField field, const std::string& user) {
    const auto colon = user.find(':');
    const std::string name = user.substr(0, colon);
    const std::string group = colon == std::string::npos ? "" : user.substr(colon + 1);
    const auto id_of = [](const std::string& text) {
        return text == "root" ? 0 : parse_number<std::uint32_t>(text);
    };
    if (!id_of(name) || (!group.empty() && !id_of(group))) {
        // An audit can look the names up in the running container.
        imply(field.key, field.place, {Promise::Kind::uid, name});
        if (!group.empty()) {
            imply(field.key + " (group)", field.place, {Promise::Kind::gid, group});
        }
        field.lines = {"--user=" + std::to_string(id_of(name).value_or(nobodys_id))};
        application_.if_not_run.push_back(
            printable(fmt::format("{}: only your image knows '{}', so the user {} stands in for it",
                                  field.place, user, id_of(name).value_or(nobodys_id))));
    }
    pass_on(field, id_of(name) ? Promise{Promise::Kind::uid, std::to_string(*id_of(name))}
                               : Promise{Promise::Kind::not_root});
    if (id_of(name) && id_of(group)) {
        pass_on({field.key + " (group)", group, field.place, field.lines},
                {Promise::Kind::gid, std::to_string(*id_of(group))});
    }
}

void ContainerPolicy::grant(const ContainerField& field, bool is_the_hosts) {
    pass_on(field);
    append(application_.grants, field.lines);
    static const std::map<std::string, std::string> namespaces{{"--ipc=host", "ipc"},
                                                               {"--network=host", "net"},
                                                               {"--pid=host", "pid"},
                                                               {"--uts=host", "uts"}};
    for (const std::string& line : field.lines) {
        if (namespaces.contains(line)) {
            lifted_.namespaces.push_back(namespaces.at(line));
        } else if (line == "--systemd=always" || contains(line, "=writable-cgroups")) {
            lifted_.paths.emplace_back("/sys/fs/cgroup");
        } else if (line.starts_with("--device")) {
            lifted_.add_device(line.substr(line.find('=') + 1));
        }
    }
    if (is_the_hosts) {
        others_.settings.back().only_gives = true;
        application_.shared.push_back(
            printable(field.key + " " + field.value + " (" + field.place + ")"));
    }
}

void ContainerPolicy::lift(const ContainerField& field) {
    grant(field);
    others_.settings.back().only_gives = true;
}

void ContainerPolicy::grant_privilege(const ContainerField& field) {
    lifted_.privileged_at = field.place;
    grant(field, true);
}

bool ContainerPolicy::mount(ContainerField field, const fs::path& source, bool is_read_only) {
    std::error_code ignored;
    const fs::path real = fs::weakly_canonical(source, ignored);
    const fs::path project =
        fs::weakly_canonical(fs::absolute(application_.file), ignored).parent_path();
    // For one that is missing the engine makes an empty directory, which nothing obeys.
    if (!gives_power(real, is_read_only || !is_present(real), project)) {
        application_.data.insert(source);
        // Some engines make only the top of a mount read-only.
        if (!is_read_only || !is_present(source) || !mounts_below(source).empty()) {
            application_.written.insert(source);
        }
        return false;
    }
    field.value = source;
    if (is_within(real.native(), "/sys") || is_within(real.native(), "/proc")) {
        // It may be mounted over the container's own.
        append(lifted_.paths, {real, real / "*"});
    }
    // Where it is mounted makes no odds to what it shows, and must not cover the rig's own files.
    const std::string name = fmt::format("host-{}", others_.settings.size());
    if (!is_present(real)) {
        others_.settings.push_back({.kind = OtherSetting::Kind::impossible,
                                    .key = printable(field.key),
                                    .value = printable("this host has no " + source.string() +
                                                       ", whose like would give power over it"),
                                    .place = field.place,
                                    .absent_source = printable(real.string())});
        field.lines.clear();
    } else if (application_.form == Origin::Form::pod) {
        field.lines = {
            fmt::format(R"(/spec/volumes/-={{"name": "{}", "hostPath": {{"path": {}}}}})", name,
                        toml_quote(real.string())),
            fmt::format(
                R"({0}/volumeMounts/-={{"name": "{1}", "mountPath": "/mnt/{1}", "readOnly": {2}}})",
                pod_container, name, is_read_only)};
    } else if (application_.form != Origin::Form::oci_config) {
        field.lines = {
            fmt::format("--volume={}:/mnt/{}:{}", real.string(), name, is_read_only ? "ro" : "rw")};
    }
    grant(field, true);
    return true;
}

void ContainerPolicy::choose_runtime(const std::string& engine_argument) {
    file_.runtimes[application_.form] = engine_argument;
}

void ContainerPolicy::cannot_apply(const ContainerField& field, const std::string& why) {
    if (others_.settings.size() < most_named ||
        std::ranges::count(others_.settings, OtherSetting::Kind::impossible, &OtherSetting::kind) ==
            0) {
        others_.settings.push_back({OtherSetting::Kind::impossible,
                                    printable(field.key.substr(0, 80)), printable(why),
                                    field.place});
    }
}

void ContainerPolicy::cannot_merge(const fs::path& other) {
    if (is_present(other)) {
        attach(other);
        cannot_apply({other.filename(), {}, other.string() + ":1"},
                     "the engine merges it into " + application_.file.filename().string() +
                         "; merge the two into one file in another directory, and give that");
    }
}

void ContainerPolicy::cannot_share(const ContainerField& field) {
    cannot_apply(field, "it depends on what else runs on the host; take it out to check the rest");
    application_.shared.push_back(printable(field.key + " (" + field.place + ")"));
}

void ContainerPolicy::leave_out(const ContainerField& field, const Strings& harmless,
                                const Strings& security) {
    if (has(harmless, field.key)) {
        add_once(left_out_, field.key);
    } else if (others_.settings.size() <= most_named) {
        cannot_apply(field, unknown_name("field", field.key.substr(0, 80), security));
    } else {
        cannot_apply(field, "unknown field");
    }
}

void ContainerPolicy::imply(const std::string& key, const std::string& place,
                            const Promise& promise) {
    file_.implied.push_back(
        {.key = printable(key), .value = {}, .place = place, .promise = promise});
}

void ContainerPolicy::imply_defaults() {
    // A pod has no filter unless it asks for one, and a filter that is asked for is held by itself.
    lifted_.filter |= application_.form == Origin::Form::pod ||
                      std::ranges::count(file_.policies, LayerId::seccomp, &Policy::layer) > 0;
    lifted_.groups = std::ranges::any_of(others_.settings, [](const OtherSetting& each) {
        return has(split("GroupAdd fsGroup group_add supplementalGroups"), each.key);
    });
    for (const auto& [name, promise] : default_promises(lifted_)) {
        imply(name, application_.file.string() + ":1", promise);
    }
}

void ContainerPolicy::warn_of_idle_capabilities() {
    const bool is_not_root = std::ranges::any_of(others_.settings, [](const OtherSetting& each) {
        return each.promise.kind == Promise::Kind::not_root ||
               (each.promise.kind == Promise::Kind::uid && each.promise.value != "0");
    });
    if (is_not_root && added_ != 0) {
        warn(fmt::format("{}: a user other than root loses {} at its exec, unless that is in the "
                         "ambient set or the program's file has it",
                         place_of_added_, first_few(capability_names(added_))));
    }
}

PolicyFile ContainerPolicy::finish() {
    warn_of_idle_capabilities();
    if (has(std::array{Origin::Form::pod, Origin::Form::compose, Origin::Form::quadlet},
            application_.form)) {
        imply_defaults();
    }
    if (!others_.settings.empty()) {
        file_.policies.push_back({{}, others_});
    }
    for (Policy& policy : file_.policies) {
        policy.name = application_.file.filename();
        policy.origin.form = application_.form;
        if (!lifted_.privileged_at.empty() && policy.origin.doubt.empty()) {
            policy.origin.doubt = "the container is privileged (" + lifted_.privileged_at + ")";
        }
    }
    if (!left_out_.empty()) {
        application_.if_not_run.push_back(
            fmt::format("{}: only its security fields are checked, and these are left out: {}",
                        application_.file.string(), join(left_out_, ", ")));
    }
    file_.application = std::make_shared<const Application>(application_);
    return file_;
}

ContainerField field_of(const Node& node) {
    return {node.key(), json_of(node), node.place()};
}

ContainerField field_in(const std::string& parent, const Node& node) {
    ContainerField field = field_of(node);
    field.lines = {fmt::format("{}/{}={}", parent, node.key(), field.value)};
    return field;
}

std::string scalar_text(const Node& node) {
    if (const auto* text = std::get_if<std::string>(&node.value())) {
        return *text;
    }
    return node.is_table() || std::holds_alternative<std::vector<Node>>(node.value())
               ? node.text()
               : json_of(node);
}

std::size_t choose_container(const Strings& names, const std::string& wanted,
                             const std::string& place, std::string_view kind) {
    std::vector<std::size_t> fitting;
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (wanted.empty() || ("/" + names[i]).ends_with("/" + wanted)) {
            fitting.push_back(i);
        }
    }
    if (names.empty()) {
        throw InputError(fmt::format("{}: it has no {}; give the file that has", place, kind));
    }
    if (fitting.size() != 1) {
        throw InputError(printable(
            fmt::format("{}: {}; choose one with --container: {}", place,
                        fitting.empty() ? fmt::format("it has no {} called '{}'", kind, wanted)
                                        : fmt::format("it has {} {}s", fitting.size(), kind),
                        first_few(names, most_named))));
    }
    return fitting.front();
}

} // namespace stackrig
