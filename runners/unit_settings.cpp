#include "runners/unit_settings.hpp"

#include "host/overloaded.hpp"
#include "host/systemd.hpp"
#include "layers/capabilities.hpp"
#include "layers/syscalls.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// One setting, in both of systemd's spellings.
struct Setting {
    Property property;
    Strings lines;
};

using Settings = std::vector<Setting>;

Setting label_setting(const std::string& name, property::Value value, const std::string& label) {
    // In a unit file, % starts a specifier.
    return {{name, std::move(value)}, {name + "=" + replace_all(label, "%", "%%")}};
}

Settings seccomp_settings(const SeccompRule& rule) {
    const bool allow = rule.list == SeccompRule::List::allow;
    Strings calls = on_this_host(rule.calls);
    if (rule.action == SeccompRule::Action::log) {
        return {{{"SystemCallLog", property::FlaggedList{!allow, calls}},
                 {(allow ? "SystemCallLog=~" : "SystemCallLog=") + join(calls, " ")}}};
    }
    Strings refused;
    if (rule.clone3_gets_enosys()) {
        std::erase(calls, "clone3");
        refused.emplace_back("clone3:ENOSYS");
    }
    Settings settings;
    if (allow) {
        // Allow lists merge, so the unit's own is cleared first.
        settings.push_back({{"SystemCallFilter", property::FlaggedList{true, calls}},
                            {"SystemCallFilter=", "SystemCallFilter=" + join(calls, " ")}});
        if (rule.action == SeccompRule::Action::error) {
            settings.push_back({{"SystemCallErrorNumber", std::int32_t{rule.error_number}},
                                {"SystemCallErrorNumber=" + rule.action_name()}});
        }
    } else {
        // Each call has its action, so that a filter which the unit has already keeps its own.
        for (const std::string& call : calls) {
            refused.push_back(call + ":" + rule.action_name());
        }
    }
    if (!refused.empty()) {
        settings.push_back({{"SystemCallFilter", property::FlaggedList{false, refused}},
                            {"SystemCallFilter=~" + join(refused, " ")}});
    }
    return settings;
}

Settings settings_for(const Rule& rule) {
    return std::visit(
        Overloaded{
            [](const SeccompRule& r) { return seccomp_settings(r); },
            [](const AppArmorRule& r) -> Settings {
                return {label_setting("AppArmorProfile", property::FlaggedText{false, r.profile},
                                      r.profile)};
            },
            [](const SELinuxRule& r) -> Settings {
                return {label_setting("SELinuxContext", r.context, r.context)};
            },
            [](const UserNsRule& r) -> Settings {
                if (r.map == UserNsRule::Map::root) {
                    return {{{"PrivateUsers", true}, {"PrivateUsers=yes"}}};
                }
                return {{{"PrivateUsersEx", r.map_name()}, {"PrivateUsers=" + r.map_name()}}};
            },
            [](const CapDropRule& r) -> Settings {
                // Lists merge by OR, and lists with ~ by AND: only these can never widen a unit's.
                return {{{"CapabilityBoundingSet", all_capabilities() & ~r.dropped},
                         {"CapabilityBoundingSet=~" + join(capability_names(r.dropped), " ")}}};
            },
            [](const NoNewPrivsRule&) -> Settings {
                return {{{"NoNewPrivileges", true}, {"NoNewPrivileges=yes"}}};
            },
            [](const PidsMaxRule& r) -> Settings {
                return {{{"TasksMax", r.max}, {fmt::format("TasksMax={}", r.max)}}};
            },
        },
        rule);
}

} // namespace

std::optional<std::string> unit_cannot_express(const Rule& rule) {
    constexpr int first_with_identity = 257;
    if (const auto* seccomp = std::get_if<SeccompRule>(&rule);
        seccomp != nullptr && seccomp->action == SeccompRule::Action::kill_thread) {
        return "systemd kills whole processes";
    }
    const auto* user_ns = std::get_if<UserNsRule>(&rule);
    if (user_ns == nullptr || user_ns->map == UserNsRule::Map::root) {
        return std::nullopt;
    }
    if (user_ns->map == UserNsRule::Map::shifted) {
        return "systemd has no such map";
    }
    if (Systemd::is_running() && Systemd::connection().version() < first_with_identity) {
        return "that map needs systemd 257";
    }
    return std::nullopt;
}

std::vector<Property> unit_properties(const Rule& rule) {
    std::vector<Property> properties;
    for (const Setting& setting : settings_for(rule)) {
        properties.push_back(setting.property);
    }
    return properties;
}

std::string drop_in_text(const std::string& unit, const std::vector<Rule>& rules) {
    Strings lines{unit.ends_with(".scope") ? "[Scope]" : "[Service]"};
    for (const Rule& rule : rules) {
        for (const Setting& setting : settings_for(rule)) {
            append(lines, setting.lines);
        }
    }
    return join(lines, "\n") + "\n";
}

} // namespace stackrig
