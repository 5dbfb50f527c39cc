#include "runners/unit_settings.hpp"

#include "host/cgroups.hpp"
#include "host/command.hpp"
#include "host/files.hpp"
#include "host/library.hpp"
#include "host/systemd.hpp"
#include "policies/systemd_settings.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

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
        !has(split(read_file("/sys/kernel/security/lsm").value_or(""), ",\n"), parts.lsm)) {
        return because(fmt::format("the LSM {} is not active", parts.lsm));
    }
    return {};
}

} // namespace

Expected<> verify_unit_settings(const SettingsRule& rule, const fs::path& file) {
    Strings lines{"[Unit]", "DefaultDependencies=no", "[Service]", "ExecStart=/bin/true"};
    const std::size_t first = lines.size() + 1;
    std::ranges::transform(rule.settings, std::back_inserter(lines), &OtherSetting::text);
    // systemd names a key that it does not know, which shows that it has read this far.
    lines.emplace_back("EndOfTheSettings=1");
    write_durably(file, join(lines, "\n") + "\n");
    // The caller's SYSTEMD_ variables could colour its remarks, or hide them.
    const Finished verify = run({.words = {"systemd-analyze", "verify", "--man=no", file},
                                 .environment = {"SYSTEMD_COLORS=0"}});
    Strings objections;
    for (const std::string& line : split(verify.err, "\n")) {
        const Strings parts = split(line.substr(std::min(file.native().size(), line.size())), ":");
        const std::size_t index =
            parts.empty() ? SIZE_MAX : parse_number<std::size_t>(parts[0]).value_or(0) - first;
        const std::string said = lower_case(line);
        // Other remarks are advice, on a setting that it does apply.
        if (line.starts_with(file.native()) && index < rule.settings.size() &&
            (contains(said, "ignor") || contains(said, "fail") || contains(said, "invalid"))) {
            const OtherSetting& setting = rule.settings[index];
            objections.push_back(fmt::format("{} ({}), of which systemd says:{}", setting.key,
                                             setting.place,
                                             join(Strings(parts.begin() + 1, parts.end()), ":")));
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
    if (objections.empty() && !contains(verify.err, "EndOfTheSettings")) {
        return because("not applied: systemd-analyze did not vouch for the settings: " +
                       verify.complaint());
    }
    return require(objections.empty(), "not applied: " + join(objections, "; "));
}

} // namespace stackrig
