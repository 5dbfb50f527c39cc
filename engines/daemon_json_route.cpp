// The two routes that edit Docker's daemon.json. The file's other keys stay.
#include "engines/engine_commands.hpp"
#include "engines/route.hpp"
#include "engines/route_file.hpp"
#include "host/command.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/text.hpp"
#include "policies/policy_file.hpp"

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

/// Adds to `change` an edit that merges the route's own `edit`, which is JSON, into its
/// daemon.json, and sets the keys for the rules. Throws InputError if the file is not one to be
/// edited.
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

class DaemonJsonRoute final : public RouteKind {
public:
    DaemonJsonRoute()
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = {Origin::Form::seccomp_profile, Origin::Form::daemon_json}}) {}

    [[nodiscard]] bool carries(LayerId layer) const override {
        // "selinux-enabled" takes no domain. That goes in a flag, on a daemon-flags route.
        return layer == LayerId::seccomp || layer == LayerId::user_ns ||
               layer == LayerId::no_new_privs;
    }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return check_map_is_shifted(placement);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_daemon_json(placed.front().route, rules_in(placed), host, change);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& /*oci_spec*/) const override {
        return files_to_merge(host_change_for(placed, folder), folder);
    }
};

Route read_daemon_json_route(const Node& table, const Engine& /*engine*/) {
    const std::string unit = read_unit(table.at("unit"));
    const fs::path file = read_config_path(table);
    return {.name = file.filename(),
            .kind = std::make_shared<DaemonJsonRoute>(),
            .unit = unit,
            .file = file};
}

/// Flags that count only while daemon.json has certain settings, as a label needs selinux-enabled.
class DaemonFlagsRoute final : public RouteKind {
public:
    explicit DaemonFlagsRoute(std::shared_ptr<const RouteKind> flags)
        : RouteKind({.runners = {Runner::daemon},
                     .target = PolicyTarget::sandbox,
                     .applied_to = AppliedTo::host,
                     .home_of = flags->traits().home_of}),
          flags_(std::move(flags)) {}

    [[nodiscard]] bool carries(LayerId layer) const override { return flags_->carries(layer); }

    [[nodiscard]] Expected<> can_express(const Placement& placement) const override {
        return flags_->can_express(placement);
    }

    void add_options(const Placement& placement, const Stack& whole, const fs::path& folder,
                     Options& options) const override {
        flags_->add_options(placement, whole, folder, options);
    }

    void add_host_change(const Stack& placed, const HostView& host,
                         HostChange& change) const override {
        edit_daemon_json(placed.front().route, {}, host, change);
    }

    [[nodiscard]] std::vector<FileContent>
    deployment_files(const Stack& placed, const fs::path& folder,
                     const std::string& oci_spec) const override {
        // Other routes of the stack write files of these names too.
        const fs::path own = folder / placed.front().route.name;
        std::vector<FileContent> files = files_to_merge(host_change_for(placed, folder), folder);
        append(files, flags_->deployment_files(placed, folder, oci_spec));
        for (FileContent& file : files) {
            if (has(Strings{"flags.txt", placed.front().route.file.filename()},
                    file.path.filename().string())) {
                file.path = own.string() + "." + file.path.filename().string();
            }
        }
        return files;
    }

private:
    std::shared_ptr<const RouteKind> flags_;
};

Route read_daemon_flags_route(const Node& table, const Engine& engine) {
    const Node& settings = table.at("settings");
    const auto parsed = nlohmann::ordered_json::parse(settings.text(), nullptr, false);
    if (!parsed.is_object() || parsed.empty()) {
        settings.fail(R"('settings' is a JSON object with keys of daemon.json; write it as in )"
                      R"('{"selinux-enabled": true}')");
    }
    if (const Node* name = table.find("name"); name != nullptr && contains(name->text(), "/")) {
        name->fail("files are named after this route; take the / out");
    }
    return {.name = {},
            .kind =
                std::make_shared<DaemonFlagsRoute>(flags_route_format().read(table, engine).kind),
            .unit = read_unit(table.at("unit")),
            .file = read_config_path(table),
            .edit = parsed.dump()};
}

} // namespace

RouteFormat daemon_json_route_format() {
    return {"daemon-json", {"unit", "file"}, read_daemon_json_route};
}

RouteFormat daemon_flags_route_format() {
    return {"daemon-flags", with(layer_names, {"unit", "file", "settings"}),
            read_daemon_flags_route};
}

} // namespace stackrig
