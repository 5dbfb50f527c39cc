#include "host/error.hpp"
#include "host/files.hpp"
#include "host/overloaded.hpp"
#include "host/systemd.hpp"
#include "policies/export.hpp"
#include "runners/daemon.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::ordered_json;

Json read_config(const fs::path& file) {
    const auto text = read_editable(file);
    if (!text) {
        return Json::object();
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
        Json config = Json::parse(*text, [&](int depth, Json::parse_event_t, Json&) {
            return depth < deepest ? true : throw fail(1, "it nests too deeply; flatten it");
        });
        if (!config.is_object()) {
            throw fail(1, "it holds no object; put its keys between { and }");
        }
        return config;
    } catch (const Json::parse_error& error) {
        const std::string_view before = std::string_view(*text).substr(0, error.byte - 1);
        throw fail(1 + std::ranges::count(before, '\n'),
                   "it is not valid JSON; look for a stray comma, comment or quote");
    } catch (const Json::exception& error) {
        throw fail(1, std::string(error.what()) + "; mend that value");
    }
}

/// The command line of the running daemon, in which systemd has already filled in variables.
Strings daemon_command(const std::string& unit) {
    const auto daemon = Systemd::connection().main_process(unit);
    return daemon ? daemon->arguments() : Strings{};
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

} // namespace

bool daemon_json_carries(LayerId layer) {
    // "selinux-enabled" gives every container the same domain, and takes no policy of ours.
    return layer == LayerId::seccomp || layer == LayerId::user_ns || layer == LayerId::no_new_privs;
}

void edit_daemon_json(const Route& route, const std::vector<Rule>& rules, const fs::path& folder,
                      HostChange& change) {
    Json config = read_config(route.file);
    Json added = Json::object();
    const Strings command = daemon_command(route.unit);
    const auto set = [&](const std::string& key, const Json& value) {
        config[key] = added[key] = value;
        if (flag_value(command, "--" + key)) {
            change.refusal =
                fmt::format("{} has the flag --{}, and will not start with that key in "
                            "{} too; move the setting from the unit to the file",
                            route.unit, key, route.file.string());
        }
    };
    const auto no_key = [](const auto&) { throw Error("daemon.json has no key for this layer"); };
    // These come first, since they may move the data root.
    for (const Rule& rule : rules) {
        const auto* others = std::get_if<SettingsRule>(&rule);
        for (const OtherSetting& each :
             others == nullptr ? std::vector<OtherSetting>{} : others->settings) {
            if (each.kind == OtherSetting::Kind::lifts) {
                continue;
            }
            const Json value = Json::parse(each.value);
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
                           const fs::path profile = folder / "daemon-seccomp.json";
                           change.files.push_back({profile, oci_seccomp_profile(r)});
                           set("seccomp-profile", profile.string());
                       },
                       [&](const UserNsRule& r) {
                           const Json root = config.value("data-root", Json("/var/lib/docker"));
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
    if (!command.empty()) {
        // With the unit's own flags, since a key that is also a flag stops the daemon.
        change.validate = command;
        change.validate.emplace_back("--validate");
    }
}

} // namespace stackrig
