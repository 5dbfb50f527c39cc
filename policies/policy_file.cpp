#include "policies/policy_file.hpp"

#include "host/embedded.hpp"
#include "host/files.hpp"
#include "host/lsm.hpp"
#include "host/wait.hpp"
#include "layers/capabilities.hpp"
#include "layers/syscalls.hpp"
#include "policies/document.hpp"
#include "policies/import.hpp"

#include <cstring>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// What every shipped profile and domain forbids.
const std::string shipped_probe = "/etc/shadow";

const Node& one_of(const Node& table, const char* one, const char* other) {
    const Node* first = table.find(one);
    const Node* second = table.find(other);
    if ((first == nullptr) == (second == nullptr)) {
        table.fail(fmt::format("[{}] takes either '{}' or '{}'; give exactly one", table.key(), one,
                               other));
    }
    return first == nullptr ? *second : *first;
}

Syscalls read_syscalls(const Node& list) {
    Syscalls calls;
    Syscalls seen;
    for (const Node& item : list.list()) {
        if (!seen.insert(item.text()).second) {
            continue;
        }
        auto named = syscalls_named(item.text());
        if (!named) {
            item.fail(unknown_syscall(item.text()));
        }
        calls.merge(*named);
    }
    return calls;
}

void read_action(const Node& action, SeccompRule& rule) {
    Strings names{"kill", "kill-thread"};
    std::vector<int> numbers{0, 0};
    for (int number = 1; number <= EHWPOISON; ++number) {
        if (const char* name = strerrorname_np(number)) {
            names.emplace_back(name);
            numbers.push_back(number);
        }
    }
    const std::size_t chosen = action.choice("action", names);
    if (chosen < 2) {
        rule.action = chosen == 0 ? SeccompRule::Action::kill : SeccompRule::Action::kill_thread;
    } else {
        rule.error_number = numbers[chosen];
    }
}

Policy read_seccomp(const Node& table, PolicyFile& file) {
    table.allow_keys({"name", "allow", "deny", "action", "profile"});
    if (const Node* profile = table.find("profile")) {
        table.allow_keys({"name", "profile"});
        const Source inner{profile->place() + ": profile", profile->text()};
        const PolicyFile read = parse_seccomp_profile(inner);
        if (const auto* rest = std::get_if<SettingsRule>(&read.policies.back().rule)) {
            profile->fail(fmt::format("the profile's {} cannot be applied: {}",
                                      rest->settings.at(0).key, rest->settings.at(0).value));
        }
        append(file.warnings, read.warnings);
        return {"profile", read.policies.front().rule};
    }
    const Node& list = one_of(table, "allow", "deny");
    SeccompRule rule;
    rule.calls = read_syscalls(list);
    if (list.key() == "allow") {
        rule.list = SeccompRule::List::allow;
        // systemd adds these to every allow list, and a policy must mean the same everywhere.
        rule.calls.merge(Syscalls(syscall_groups().at("@default")));
    }
    if (forbidden_by(rule).none()) {
        list.fail("the list forbids no syscall that this host has; name one that it should");
    }
    if (const Node* action = table.find("action")) {
        read_action(*action, rule);
        rule.spare_clone3 = !has(list.strings(), "clone3");
    }
    return {list.key() + " " + first_few(list.strings(), 3), rule};
}

const std::string& read_label(const Node& node, Expected<> (*check)(const std::string&)) {
    if (const auto valid = check(node.text()); !valid) {
        node.fail(valid.error());
    }
    return node.text();
}

std::optional<LsmSource> read_attachment(const Node& table, const Source& source,
                                         PolicyFile& file) {
    const Node* node = table.find("file");
    if (node == nullptr) {
        return std::nullopt;
    }
    const fs::path path = source.file.parent_path() / node->text();
    file.attachments.push_back(path);
    LsmSource attached{.name = path.filename(), .text = {}};
    try {
        attached.text = read_input(path);
    } catch (const InputError& error) {
        node->fail(error.what());
    }
    constexpr std::size_t most_bytes = 64U << 20U;
    std::size_t bytes = attached.text.size();
    for (const Policy& earlier : file.policies) {
        const LsmSource* text = source_of(earlier.rule);
        bytes += text == nullptr ? 0 : text->text.size();
    }
    if (bytes > most_bytes) {
        node->fail("the files that this one names add up to over 64 MiB; name fewer");
    }
    return attached;
}

Policy read_apparmor(const Node& table, std::optional<LsmSource> attached) {
    const std::string& profile = read_label(table.at("profile"), check_label);
    AppArmorRule rule =
        attached ? AppArmorRule{profile, "", std::move(attached)} : apparmor_rule(profile);
    rule.probe = table.text_or("probe", rule.probe);
    return {rule.profile, rule};
}

Policy read_selinux(const Node& table, std::optional<LsmSource> attached) {
    const std::string& context = read_label(table.at("context"), check_context);
    if (attached && fs::path(attached->name).extension() != ".cil") {
        table.at("file").fail("the rig loads modules in CIL; convert it, and name it NAME.cil");
    }
    SELinuxRule rule =
        attached ? SELinuxRule{context, "", std::move(attached)} : selinux_rule(context);
    rule.probe = table.text_or("probe", rule.probe);
    return {selinux_type(context), rule};
}

Policy read_user_ns(const Node& table) {
    table.allow_keys({"name", "map"});
    UserNsRule rule;
    if (const Node* map = table.find("map")) {
        rule.map = static_cast<UserNsRule::Map>(map->choice("map", UserNsRule::map_names));
    }
    return {rule.map_name(), rule};
}

CapabilitySet read_capabilities(const Node& list) {
    CapabilitySet named = 0;
    for (const Node& item : list.list()) {
        const auto bit = capability_named(item.text());
        if (!bit) {
            item.fail(unknown_name("capability", upper_case(item.text()),
                                   capability_names(all_capabilities())));
        }
        named |= *bit;
    }
    return named;
}

Policy read_cap_drop(const Node& table) {
    table.allow_keys({"name", "drop", "keep", "regained"});
    const Node& list = one_of(table, "drop", "keep");
    const CapabilitySet named = read_capabilities(list);
    CapDropRule rule{list.key() == "drop" ? named : all_capabilities() & ~named};
    if (rule.dropped == 0) {
        list.fail("the list drops no capability; name one that should go");
    }
    if (const Node* regained = table.find("regained")) {
        rule.regained = read_capabilities(*regained) & rule.dropped;
        if (rule.regained == rule.dropped) {
            regained->fail("'regained' has every capability that is dropped, so none could be "
                           "seen to go; take one out of it");
        }
    }
    return {list.key() + " " + (named == 0 ? "none" : first_few(capability_names(named), 2)), rule};
}

Policy read_policy(LayerId layer, const Node& table, const Source& source, PolicyFile& file) {
    switch (layer) {
    case LayerId::seccomp:
        return read_seccomp(table, file);
    case LayerId::apparmor:
        table.allow_keys({"name", "profile", "file", "probe"});
        return read_apparmor(table, read_attachment(table, source, file));
    case LayerId::selinux:
        table.allow_keys({"name", "context", "file", "probe"});
        return read_selinux(table, read_attachment(table, source, file));
    case LayerId::user_ns:
        return read_user_ns(table);
    case LayerId::cap_drop:
        return read_cap_drop(table);
    case LayerId::no_new_privs:
        table.allow_keys({"name"});
        return {"set", NoNewPrivsRule{}};
    case LayerId::pids_max:
    case LayerId::settings:
        break;
    }
    table.allow_keys({"name", "max"});
    const std::int64_t max = table.at("max").integer(1, kernel_pid_limit);
    return {std::to_string(max), PidsMaxRule{static_cast<std::uint64_t>(max)}};
}

} // namespace

PolicyFile parse_policy_file(const Source& source) {
    const Node root = parse_toml(source.text, source.file);
    root.require_format(1);
    Strings keys = layer_names;
    keys.emplace_back("format");
    root.allow_keys(keys, "layer");

    PolicyFile file;
    for (const LayerId layer : all_layers) {
        const Node* node = root.find(name_of(layer));
        for (const Node* table : node == nullptr ? std::vector<const Node*>{} : node->tables()) {
            throw_if_interrupted();
            constexpr std::size_t most_policies = 1000;
            if (file.policies.size() == most_policies) {
                table->fail("over 1000 policies; keep those that you mean to try");
            }
            Policy policy = read_policy(layer, *table, source, file);
            policy.name = table->text_or("name", policy.name);
            policy.origin.places = {table->place()};
            file.policies.push_back(std::move(policy));
        }
    }
    if (file.policies.empty()) {
        root.fail("the file names no layer; add a table such as [no-new-privs]");
    }
    return file;
}

AppArmorRule apparmor_rule(const std::string& profile) {
    const auto shipped = embedded_files().find("policies/shipped/" + profile + ".apparmor");
    if (shipped == embedded_files().end()) {
        return {profile};
    }
    return {profile, shipped_probe, LsmSource{profile + ".apparmor", std::string(shipped->second)}};
}

SELinuxRule selinux_rule(const std::string& context) {
    if (!contains(shipped_selinux_module().text, "(type " + selinux_type(context) + ")")) {
        return {context};
    }
    return {context, shipped_probe, shipped_selinux_module()};
}

Expected<> check_label(const std::string& label) {
    if (label.empty() || label != printable(label) ||
        label.find_first_of(" \t\n\\\"'") != std::string::npos || label.starts_with('-')) {
        return because(
            "a label may hold no blank, quote or backslash, nor start with '-'; rename it");
    }
    return {};
}

Expected<> check_context(const std::string& context) {
    if (selinux_type(context).empty()) {
        return because(
            "a context is user:role:type:level, as in system_u:system_r:stackrig_engine_t:s0");
    }
    return check_label(context);
}

std::optional<int> errno_named(std::string_view name) {
    for (int number = 1; number <= EHWPOISON; ++number) {
        if (const char* known = strerrorname_np(number); known != nullptr && known == name) {
            return number;
        }
    }
    return std::nullopt;
}

LsmSource shipped_selinux_module() {
    return {.name = "stackrig.cil",
            .text = std::string(embedded_files().at("policies/shipped/stackrig.cil"))};
}

} // namespace stackrig
