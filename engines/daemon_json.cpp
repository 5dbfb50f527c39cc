#include "engines/daemon_json.hpp"

#include "engines/engine_commands.hpp"
#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/overloaded.hpp"
#include "policies/export.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using OrderedJson = nlohmann::ordered_json;

OrderedJson read_config(const fs::path& file) {
    const auto text = read_editable(file);
    if (!text) {
        return OrderedJson::object();
    }
    const auto fail = [&](std::ptrdiff_t line, std::string_view what) {
        return InputError(
            fmt::format("{}:{}: {}. It was left as it is", file.string(), line, what));
    };
    if (trim(*text).empty()) {
        throw fail(1, "the file is empty; write {} in it, or remove it");
    }
    try {
        constexpr int deepest = 64;
        OrderedJson config =
            OrderedJson::parse(*text, [&](int depth, OrderedJson::parse_event_t, OrderedJson&) {
                return depth < deepest ? true : throw fail(1, "it nests too deeply; flatten it");
            });
        if (!config.is_object()) {
            throw fail(1, "it holds no object; put its keys between { and }");
        }
        return config;
    } catch (const OrderedJson::parse_error& error) {
        const std::string_view before = std::string_view(*text).substr(0, error.byte - 1);
        throw fail(1 + std::ranges::count(before, '\n'),
                   "it is not valid JSON; look for a stray comma, comment or quote");
    } catch (const OrderedJson::exception& error) {
        throw fail(1, std::string(error.what()) + "; mend that value");
    }
}

std::optional<std::string> flag_value(const Strings& command, const std::string& flag) {
    for (auto word = command.begin(); word != command.end(); ++word) {
        if (word->starts_with(flag + "=")) {
            return word->substr(flag.size() + 1);
        }
        if (*word == flag) {
            return word + 1 == command.end() ? "" : *(word + 1);
        }
    }
    return std::nullopt;
}

/// "default" would have dockerd add a user for good. This one is on every system, and only needs
/// a range, which the journal takes back.
std::string remap_user(const IdRange& range, const fs::path& data_root, HostChange& change) {
    const std::string user = "daemon";
    for (const fs::path file : {"/etc/subuid", "/etc/subgid"}) {
        std::string ranges;
        for (const std::string& line : split(read_editable(file).value_or(""), "\n")) {
            ranges += line.starts_with(user + ":") ? "" : line + "\n";
        }
        const std::string line = fmt::format("{}:{}:{}", user, range.outside, range.count);
        change.files.push_back({file, ranges.append(line).append("\n"), line});
    }
    change.new_folders.push_back(data_root / fmt::format("{0}.{0}", range.outside));
    return user + ":" + user;
}

/// Unlike a merge patch it adds to a list, so that a runtime keeps the operator's own arguments.
void merge_into(OrderedJson& value, const OrderedJson& more) {
    if (value.is_array() && more.is_array()) {
        value.insert(value.end(), more.begin(), more.end());
    } else if (value.is_object() && more.is_object()) {
        for (const auto& [key, member] : more.items()) {
            merge_into(value[key], member);
        }
    } else {
        value = more;
    }
}

/// dockerd has had --validate since 23.0. To see whether the flag passes would not do: it also
/// fails over a file that is wrong already, and the daemon would not come back from a restart then.
bool can_validate(const Strings& command) {
    static std::map<Strings, bool> known;
    const auto [entry, fresh] = known.try_emplace(command);
    if (fresh) {
        const Finished help = run({with(command, {"--help"})});
        entry->second = !help.ok() || contains(help.out + help.err, "--validate");
    }
    return entry->second;
}

} // namespace

void edit_daemon_json(const Route& route, std::vector<Rule> rules, const HostView& host,
                      HostChange& change) {
    // Another route of the stack may have edited the same file.
    const auto earlier = std::ranges::find(change.files, route.file, &FileContent::path);
    const bool again = earlier != change.files.end();
    OrderedJson config = again ? OrderedJson::parse(earlier->content) : read_config(route.file);
    OrderedJson added = again ? OrderedJson::parse(earlier->summary) : OrderedJson::object();
    if (again) {
        change.files.erase(earlier);
    }
    const Strings command =
        host.services.is_available() ? host.services.command_line(route.unit) : Strings{};
    const auto set = [&](const std::string& key, const OrderedJson& value) {
        config[key] = added[key] = value;
        if (flag_value(command, "--" + key)) {
            change.allowed =
                because(fmt::format("{} has the flag --{}, and will not start with that key in "
                                    "{} too; move the setting from the unit to the file",
                                    route.unit, key, route.file.string()));
        }
    };
    const auto no_key = [](const auto&) { throw Error("daemon.json has no key for this layer"); };
    if (!route.edit.empty()) {
        const OrderedJson patch = OrderedJson::parse(route.edit);
        for (const auto& [key, value] : patch.items()) {
            OrderedJson merged = config.value(key, OrderedJson());
            merge_into(merged, value);
            OrderedJson shown = added.value(key, OrderedJson());
            merge_into(shown, value);
            set(key, merged);
            added[key] = shown;
        }
        if (patch.value("userns-remap", OrderedJson()) == "default") {
            rules.emplace_back(UserNsRule{UserNsRule::Map::shifted});
        }
    }
    // These come first, since they may move the data root.
    for (const Rule& rule : rules) {
        const auto* others = std::get_if<SettingsRule>(&rule);
        for (const OtherSetting& each :
             others == nullptr ? std::vector<OtherSetting>{} : others->settings) {
            if (each.kind == OtherSetting::Kind::lifts) {
                continue;
            }
            const OrderedJson value = OrderedJson::parse(each.value);
            set(each.key, value);
            // A value may be a proxy's password.
            added[each.key] = "(as in " + each.place + ")";
            if (each.key == "data-root" && value.is_string()) {
                change.new_folders.emplace_back(value.get<std::string>());
            }
        }
    }
    for (const Rule& rule : rules) {
        std::visit(Overloaded{
                       [](const SettingsRule&) {},
                       [&](const SeccompRule& r) {
                           const fs::path profile = host.folder / "daemon-seccomp.json";
                           change.files.push_back({profile, oci_seccomp_profile(r)});
                           set("seccomp-profile", profile.string());
                       },
                       [&](const UserNsRule& r) {
                           const OrderedJson root =
                               config.value("data-root", OrderedJson("/var/lib/docker"));
                           const std::string data_root =
                               flag_value(command, "--data-root")
                                   .value_or(root.is_string() ? root.get<std::string>() : "");
                           set("userns-remap", remap_user(r.range(), data_root, change));
                       },
                       [&](const NoNewPrivsRule&) { set("no-new-privileges", true); },
                       [&](const AppArmorRule& r) { no_key(r); },
                       [&](const SELinuxRule& r) { no_key(r); },
                       [&](const CapDropRule& r) { no_key(r); },
                       [&](const PidsMaxRule& r) { no_key(r); },
                   },
                   rule);
    }
    change.files.push_back({route.file, config.dump(4) + "\n", added.dump()});
    add_once(change.restarts, route.unit);
    change.edits_daemon_config = true;
    if (!command.empty() && can_validate(command)) {
        // With the unit's own flags, since a key that is also a flag stops the daemon.
        change.validate = command;
        change.validate.emplace_back("--validate");
    }
}

} // namespace stackrig
