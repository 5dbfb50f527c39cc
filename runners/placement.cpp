#include "runners/placement.hpp"

#include "host/cgroups.hpp"
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "host/library.hpp"
#include "host/systemd.hpp"
#include "policies/systemd_settings.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <syslog.h>

namespace stackrig {
namespace {

Expected<> can_apply_settings(const Placement& placement, const SettingsRule& rule) {
    const auto& [policy, route, runner] = placement;
    const bool at_home = is_home(route, policy.origin) && runner != Runner::direct;
    std::string why = policy.origin.is_a_containers() ? "only the file's own engine applies these"
                      : policy.origin.is_systemds()   ? "only systemd applies these; " + use_lab()
                                                      : "only dockerd applies these";
    Strings named;
    std::string place;
    for (const OtherSetting& each : rule.settings) {
        const Expected<> taken = at_home ? route.kind->takes(each) : Expected<>();
        if (each.kind == OtherSetting::Kind::impossible) {
            why = each.value;
        } else if (!taken) {
            why = taken.error();
        } else if (at_home || each.kind == OtherSetting::Kind::lifts) {
            continue;
        }
        place = named.empty() ? each.place : place;
        add_once(named, each.key);
    }
    return require(named.empty(),
                   fmt::format("not applied: {} (from {}): {}", join(named, ", "), place, why));
}

Expected<> check_host_has(const SystemdSetting::HostParts& parts) {
    if (parts.feature != nullptr) {
        const std::string feature = parts.feature;
        if (!has(split(Systemd::connection().property("", "Manager", "Features")), "+" + feature)) {
            return because("this systemd was built without " + feature);
        }
        if (feature == "BPF_FRAMEWORK" && !Library("libbpf.so.1", "") &&
            !Library("libbpf.so.0", "")) {
            return because("libbpf is not installed");
        }
    }
    if (parts.cgroup_v2 && cgroup_layout() == "v1") {
        return because("cgroup v2 is not mounted");
    }
    if (parts.lsm != nullptr &&
        !has(split(read_or_empty("/sys/kernel/security/lsm"), ",\n"), parts.lsm)) {
        return because(fmt::format("the LSM {} is not active", parts.lsm));
    }
    return {};
}

/// A message of systemd-analyze's about one line of a unit.
struct Remark {
    int level;
    std::string text;
    bool operator==(const Remark&) const = default;
};

struct Verification {
    /// For each line of the unit.
    std::vector<std::vector<Remark>> remarks;
    /// How the program ended, with its warnings and errors.
    std::string complaint;
};

Verification verify_lines(const Strings& lines, const fs::path& file) {
    write_durably(file, join(lines, "\n") + "\n");
    // Only the debug level tells of a setting that this systemd was built without. That is more
    // text than `run` keeps. The caller's SYSTEMD_ variables could colour the remarks, or hide
    // them.
    const Fd log = memory_file();
    Child child(becoming({.words = {"systemd-analyze", "verify", "--man=no", file},
                          .environment = {"SYSTEMD_COLORS=0", "SYSTEMD_LOG_LEVEL=debug",
                                          "SYSTEMD_LOG_TARGET=console-prefixed"}},
                         {.err = log.get()}));
    Finished finished{child.wait(after(Seconds{120})), "", ""};
    std::vector<std::vector<Remark>> remarks(lines.size());
    const std::string place = file.string() + ":";
    // A remark reads <PRIORITY>FILE:LINE: TEXT.
    for (std::string line : split(read_from_start(log), "\n")) {
        int level = LOG_ERR;
        if (const std::size_t end = line.find('>');
            line.starts_with('<') && end != std::string::npos) {
            level = LOG_PRI(parse_number<int>(line.substr(1, end - 1)).value_or(LOG_ERR));
            line.erase(0, end + 1);
        }
        finished.err += level <= LOG_WARNING ? line + "\n" : "";
        const std::size_t colon = line.find(':', place.size());
        if (line.starts_with(place) && colon != std::string::npos) {
            const auto number =
                parse_number<std::size_t>(line.substr(place.size(), colon - place.size()));
            if (number > 0U && number <= lines.size()) {
                remarks[*number - 1].push_back({level, trim(line.substr(colon + 1))});
            }
        }
    }
    return {remarks, finished.complaint()};
}

/// Any other remark counts as a sign that systemd skips all or part of the line. `on_sound_value`
/// is what systemd says of the same key with a value that is known to be valid.
bool is_advice(const Remark& remark, const OtherSetting& setting,
               const std::vector<Remark>& on_sound_value) {
    // Debian lowers the notice about a PIDFile= under /var/run to the debug level.
    return remark.level == LOG_NOTICE || (remark.level == LOG_DEBUG && setting.key == "PIDFile") ||
           (remark.level == LOG_WARNING && has(on_sound_value, remark));
}

} // namespace

Strings layers_in(const Stack& stack) {
    return mapped(stack,
                  [&](const Placement& placement) { return name_of(placement.policy.layer()); });
}

bool has_layer(const Stack& stack, LayerId layer) {
    return std::ranges::any_of(stack,
                               [&](const Placement& each) { return each.policy.layer() == layer; });
}

Runner default_launcher() {
    return Systemd::is_running() ? Runner::systemd : Runner::direct;
}

Expected<> runner_supports(const Placement& placement) {
    if (const auto* rule = std::get_if<SettingsRule>(&placement.policy.rule)) {
        if (auto possible = can_apply_settings(placement, *rule); !possible) {
            return possible;
        }
    }
    if ((placement.runner == Runner::systemd || !placement.route.unit.empty()) &&
        !Systemd::is_running()) {
        return because("systemd does not run on this host; " + use_lab());
    }
    return placement.runner == Runner::systemd ? systemd_is_new_enough(placement.policy.rule)
                                               : Expected<>();
}

Expected<> verify_unit_settings(const SettingsRule& rule, const fs::path& file) {
    Strings lines{"[Unit]", "DefaultDependencies=no", "[Service]", "ExecStart=/bin/true"};
    const std::size_t first = lines.size();
    // Each setting takes two lines: a sound value if its key is deprecated, and then its own.
    for (const OtherSetting& setting : rule.settings) {
        const char* sound = systemd_setting(setting.key).deprecated_value;
        append(lines, {sound == nullptr ? "" : setting.key + "=" + sound, setting.text()});
    }
    // systemd remarks on a key that it does not know, which shows that it has read this far.
    lines.emplace_back("EndOfTheSettings=1");
    const auto [remarks, complaint] = verify_lines(lines, file);
    Strings objections;
    for (std::size_t i = 0; i < rule.settings.size(); ++i) {
        const OtherSetting& setting = rule.settings[i];
        const std::size_t sound_line = first + 2 * i;
        for (const Remark& remark : remarks[sound_line + 1]) {
            if (!is_advice(remark, setting, remarks[sound_line])) {
                objections.push_back(fmt::format("{} ({}), of which systemd says: {}", setting.key,
                                                 setting.place, remark.text));
            }
        }
    }
    for (const OtherSetting& setting : rule.settings) {
        if (setting.value.empty() || !Systemd::is_running()) {
            continue;
        }
        if (const auto whole = check_host_has(systemd_setting(setting.key).needs); !whole) {
            objections.push_back(fmt::format("{} ({}), which has no effect here, since {}",
                                             setting.key, setting.place, whole.error()));
        }
    }
    if (objections.empty() && remarks.back().empty()) {
        return because("not applied: systemd-analyze did not vouch for the settings: " + complaint);
    }
    return require(objections.empty(), "not applied: " + join(objections, "; "));
}

} // namespace stackrig
