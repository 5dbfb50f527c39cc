#include "policies/policy_file.hpp"

#include "host/embedded.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "layers/capabilities.hpp"
#include "layers/selinux.hpp"
#include "layers/syscalls.hpp"
#include "policies/document.hpp"
#include "policies/export.hpp"

#include <algorithm>
#include <cstring>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// What every shipped profile and domain forbids.
const std::string shipped_probe = "/etc/shadow";

const Node& one_of(const Node& table, const std::string& one, const std::string& other) {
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
    for (const Node& item : list.list()) {
        const std::string& name = item.text();
        if (const auto group = syscall_groups().find(name); group != syscall_groups().end()) {
            calls.insert(group->second.begin(), group->second.end());
        } else if (is_syscall(name)) {
            calls.insert(name);
        } else {
            const Syscalls& known = syscall_groups().at("@known");
            Strings valid(known.begin(), known.end());
            for (const auto& [each, members] : syscall_groups()) {
                valid.push_back(each);
            }
            item.fail(unknown_name(name.starts_with('@') ? "group" : "syscall", name, valid));
        }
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

Policy read_seccomp(const Node& table) {
    table.allow_keys({"name", "allow", "deny", "action"});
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

/// Profiles and contexts go into unit files and labels, where these would not stay text.
const std::string& read_label(const Node& node) {
    const std::string& label = node.text();
    if (label != printable(label) || label.find_first_of(" \t\n\\\"'") != std::string::npos ||
        label.starts_with('-')) {
        node.fail("a label may hold no blank, quote or backslash, nor start with '-'; rename it");
    }
    return label;
}

std::optional<LsmSource> read_attachment(const Node& table, const Source& source,
                                         PolicyFile& file) {
    const Node* node = table.find("file");
    if (node == nullptr) {
        return std::nullopt;
    }
    const fs::path path = source.file.parent_path() / node->text();
    file.attachments.push_back(path);
    try {
        return LsmSource{.name = path.filename(), .text = read_input(path)};
    } catch (const InputError& error) {
        node->fail(error.what());
    }
}

Policy read_apparmor(const Node& table, std::optional<LsmSource> attached) {
    AppArmorRule rule{.profile = read_label(table.at("profile")), .source = std::move(attached)};
    const auto shipped = embedded_files().find("policies/shipped/" + rule.profile + ".apparmor");
    if (!rule.source && shipped != embedded_files().end()) {
        rule.source = {.name = rule.profile + ".apparmor", .text = std::string(shipped->second)};
        rule.probe = shipped_probe;
    }
    rule.probe = table.text_or("probe", rule.probe);
    return {rule.profile, rule};
}

Policy read_selinux(const Node& table, std::optional<LsmSource> attached) {
    SELinuxRule rule{.context = read_label(table.at("context")), .source = std::move(attached)};
    const std::string type = selinux_type(rule.context);
    if (type.empty()) {
        table.at("context").fail("a context is user:role:type:level, as in "
                                 "system_u:system_r:stackrig_engine_t:s0");
    }
    if (rule.source && fs::path(rule.source->name).extension() != ".cil") {
        table.at("file").fail("the rig loads modules in CIL; convert it, and name it NAME.cil");
    }
    if (!rule.source && contains(shipped_selinux_module().text, "(type " + type + ")")) {
        rule.source = shipped_selinux_module();
        rule.probe = shipped_probe;
    }
    rule.probe = table.text_or("probe", rule.probe);
    return {type, rule};
}

Policy read_user_ns(const Node& table) {
    table.allow_keys({"name", "map"});
    UserNsRule rule;
    if (const Node* map = table.find("map")) {
        rule.map = static_cast<UserNsRule::Map>(map->choice("map", UserNsRule::map_names));
    }
    return {rule.map_name(), rule};
}

Policy read_cap_drop(const Node& table) {
    table.allow_keys({"name", "drop", "keep"});
    const Node& list = one_of(table, "drop", "keep");
    CapabilitySet named = 0;
    for (const Node& item : list.list()) {
        const auto bit = capability_named(item.text());
        if (!bit) {
            item.fail(unknown_name("capability", upper_case(item.text()),
                                   capability_names(all_capabilities())));
        }
        named |= *bit;
    }
    const CapDropRule rule{list.key() == "drop" ? named : all_capabilities() & ~named};
    if (rule.dropped == 0) {
        list.fail("the list drops no capability; name one that should go");
    }
    return {list.key() + " " + (named == 0 ? "none" : first_few(capability_names(named), 2)), rule};
}

Policy read_policy(LayerId layer, const Node& table, const Source& source, PolicyFile& file) {
    constexpr std::int64_t kernel_pid_limit = 4'194'304;
    switch (layer) {
    case LayerId::seccomp:
        return read_seccomp(table);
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
            Policy policy = read_policy(layer, *table, source, file);
            policy.name = table->text_or("name", policy.name);
            file.policies.push_back(std::move(policy));
        }
    }
    if (file.policies.empty()) {
        root.fail("the file names no layer; add a table such as [no-new-privs]");
    }
    return file;
}

PolicyFile load_policies(const Strings& names) {
    PolicyFile all;
    std::set<std::pair<LayerId, std::string>> taken;
    for (const std::string& name : names) {
        PolicyFile file = parse_policy_file(find_source("policies", "policy", name));
        for (Policy& policy : file.policies) {
            const auto same = std::ranges::find_if(all.policies, [&](const Policy& other) {
                return other.name == policy.name && source_of(other.rule) == nullptr &&
                       policy_table(other.rule) == policy_table(policy.rule) &&
                       !has(other.files, name);
            });
            if (same != all.policies.end() && source_of(policy.rule) == nullptr) {
                same->files.push_back(name);
                continue;
            }
            policy.files = {name};
            const std::string given = policy.name;
            for (int copy = 2; !taken.emplace(policy.layer(), policy.name).second; ++copy) {
                policy.name = fmt::format("{} #{}", given, copy);
            }
            all.policies.push_back(policy);
        }
        append(all.attachments, file.attachments);
    }
    return all;
}

LsmSource shipped_selinux_module() {
    return {.name = "stackrig.cil",
            .text = std::string(embedded_files().at("policies/shipped/stackrig.cil"))};
}

} // namespace stackrig
