#include "engines/route.hpp"

#include "layers/capabilities.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {

Strings describe(const HostChange& change) {
    Strings lines = mapped(change.files, [&](const FileContent& file) {
        return fmt::format("write {}{}{}", file.path.string(), file.summary.empty() ? "" : ": ",
                           join(split(file.summary), " "));
    });
    for (const auto& [folder, max] : change.limits) {
        lines.push_back(fmt::format("write {}: {}", (folder / "pids.max").string(), max));
    }
    if (!change.validate.empty()) {
        lines.push_back(shell_line(change.validate));
    }
    if (change.reloads_units) {
        lines.emplace_back("reload systemd's units");
    }
    for (const std::string& unit : change.restarts) {
        lines.push_back("restart " + unit);
    }
    return lines;
}

std::vector<FileContent> files_to_merge(const HostChange& change, const fs::path& folder) {
    return mapped(change.files, [&](const FileContent& file) {
        return file.summary.empty()
                   ? FileContent{file.path, file.content,
                                 "to keep at this path, which the config names"}
                   : FileContent{folder / file.path.filename(), file.summary + "\n",
                                 "to merge into " + file.path.string()};
    });
}

std::optional<std::string> read_editable(const fs::path& file) {
    struct stat info{};
    if (stat(file.c_str(), &info) != 0) {
        return std::nullopt;
    }
    // Root may write to a file without write bits, but whoever cleared them meant it.
    if ((info.st_mode & 0222U) == 0 || (access(file.c_str(), W_OK) != 0 && errno != EACCES)) {
        throw InputError(file.string() + ":1: the file is read-only, so it was left as it is; make "
                                         "it writable, or leave this route out with --route");
    }
    return read_input(file);
}

bool Route::wraps_launch() const {
    return kind->traits().applied_to == AppliedTo::launch;
}

bool Route::host_wide() const {
    return kind->traits().applied_to == AppliedTo::host;
}

PolicyTarget Route::target() const {
    return kind->traits().target;
}

bool carries(const Route& route, LayerId layer) {
    return route.kind->carries(layer);
}

Expected<> can_express(const Placement& placement) {
    const auto* apparmor = std::get_if<AppArmorRule>(&placement.policy.rule);
    if (apparmor != nullptr && apparmor->profile == AppArmorRule::runtimes_default &&
        !users_lines(placement)) {
        return because("only a pod can ask for its runtime's default profile");
    }
    return users_lines(placement) ? Expected<>() : placement.route.kind->can_express(placement);
}

std::optional<Strings> users_lines(const Placement& placement) {
    const auto& [policy, route, runner] = placement;
    if (!policy.origin.is_a_containers() || !is_home(route, policy.origin)) {
        return std::nullopt;
    }
    const auto* others = std::get_if<SettingsRule>(&policy.rule);
    if (others == nullptr) {
        return policy.origin.lines.empty() ? std::nullopt : std::optional(policy.origin.lines);
    }
    Strings lines;
    for (const OtherSetting& each : others->settings) {
        for (const std::string& line : each.lines) {
            add_once(lines, line);
        }
    }
    return lines;
}

bool is_home(const Route& route, const Origin& origin) {
    return origin.form == Origin::Form::own || origin.form == Origin::Form::lsm ||
           route.kind->traits().home_of.contains(origin.form);
}

std::vector<Runner> runners_for(const Route& route) {
    return route.kind->traits().runners;
}

std::vector<Stack> by_route(const Stack& stack) {
    std::map<std::string, Stack> by_name;
    for (const Placement& placement : stack) {
        by_name[placement.route.name].push_back(placement);
    }
    return mapped(by_name, [](const auto& each) { return each.second; });
}

Stack with_standing(Stack stack, const Stack& standing) {
    Strings lines;
    for (const Placement& each : stack) {
        append(lines, users_lines(each).value_or(Strings{}));
    }
    for (Placement placement : standing) {
        auto* others = std::get_if<SettingsRule>(&placement.policy.rule);
        if (others != nullptr) {
            std::erase_if(others->settings.at(0).lines,
                          [&](const std::string& line) { return has(lines, line); });
        }
        if (others != nullptr ||
            !has(mapped(rules_in(stack), layer_of), placement.policy.layer())) {
            stack.push_back(placement);
        }
    }
    return stack;
}

std::vector<Rule> rules_in(const Stack& stack) {
    return mapped(stack, [&](const Placement& placement) { return placement.policy.rule; });
}

std::vector<Rule> launch_rules(const Stack& stack) {
    return rules_in(filtered(stack, [](const auto& each) { return each.route.wraps_launch(); }));
}

CapabilitySet capabilities_under(const std::vector<Rule>& rules) {
    const bool refilled = std::ranges::count(rules, LayerId::user_ns, layer_of) > 0;
    CapabilitySet held = refilled ? all_capabilities() : own_bounding_set();
    for (const Rule& rule : rules) {
        const auto* cap_drop = std::get_if<CapDropRule>(&rule);
        held &= cap_drop == nullptr ? held : ~cap_drop->dropped;
    }
    return held;
}

Options options_for(const Stack& stack, const fs::path& folder) {
    Options options;
    for (const Placement& placement : stack) {
        placement.route.kind->add_options(placement, stack, folder, options);
    }
    return options;
}

void edit_sandbox_files(const Stack& stack, std::vector<FileContent>& files) {
    for (const Stack& placed : by_route(stack)) {
        placed.front().route.kind->edit_sandbox_files(placed, files);
    }
}

HostChange host_change_for(const Stack& stack, const fs::path& folder, ServiceManager& services) {
    HostChange change;
    for (const Stack& placed : by_route(stack)) {
        placed.front().route.kind->add_host_change(placed, {services, folder}, change);
    }
    return change;
}

Expected<> check_map_is_shifted(const Placement& placement) {
    const auto* rule = std::get_if<UserNsRule>(&placement.policy.rule);
    return require(rule == nullptr || rule->map == UserNsRule::Map::shifted, "it has no such map");
}

} // namespace stackrig
