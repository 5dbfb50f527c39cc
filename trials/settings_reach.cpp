#include "trials/settings_reach.hpp"

#include "host/systemd.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {
namespace {

/// The cgroups of the units that a drop-in is for.
class UnitCgroups {
public:
    explicit UnitCgroups(const std::string& unit) : name_(unit) {
        // A service may be known by an alias.
        if (unit.ends_with(".service")) {
            const fs::path cgroup = Systemd::connection().property(unit, "Service", "ControlGroup");
            name_ = cgroup.empty() ? name_ : cgroup.filename();
        }
    }

    [[nodiscard]] bool holds(const std::string& cgroup) const {
        const std::string stem = name_.stem();
        const bool is_prefix = stem.ends_with('-') || stem.ends_with('@');
        return std::ranges::any_of(fs::path(cgroup), [&](const fs::path& part) {
            return part == name_ || (is_prefix && part.native().starts_with(stem) &&
                                     part.extension() == name_.extension());
        });
    }

private:
    fs::path name_;
};

ReadBack verdict(Outcome outcome, std::string detail) {
    return {outcome, std::move(detail)};
}

std::optional<ReadBack> beyond_settings(const SettingsRule& rule, const Route& route,
                                        const Attempt& attempt) {
    Strings inherited;
    Strings of_the_cgroup;
    for (const OtherSetting& each : rule.settings) {
        if (each.kind == OtherSetting::Kind::confines) {
            add_once(each.is_of_the_cgroup() ? of_the_cgroup : inherited, each.key);
        }
    }
    const auto confined = route.kind->confined_unit(attempt.sandbox_id);
    if (!confined || inherited.size() + of_the_cgroup.size() == 0) {
        return std::nullopt;
    }
    const UnitCgroups cgroups(*confined);
    const auto inside = [&](const std::string& cgroup) { return cgroups.holds(cgroup); };
    const std::string unit = route.wraps_launch() ? "the launch's unit" : *confined;
    for (const Reading& reading : attempt.readings) {
        for (const ProcessPosture& process : reading.engine) {
            const std::string own = process.cgroups.empty() ? "" : process.cgroups.front();
            if (!own.empty() && !inside(own) && !of_the_cgroup.empty()) {
                return verdict(
                    Outcome::not_landed,
                    fmt::format("the engine process is in {}, outside {}, and so beyond {}", own,
                                unit, join(of_the_cgroup, ", ")));
            }
            if (own.empty() || std::ranges::none_of(process.cgroups, inside)) {
                return verdict(
                    Outcome::inconclusive,
                    fmt::format("the engine runs, but its process was not seen to descend "
                                "from {}, so these settings may never reach it",
                                unit));
            }
        }
    }
    return std::nullopt;
}

} // namespace

ReadBack read_back_settings(const SettingsRule& rule, const Route& route, const Attempt& attempt) {
    Strings keys;
    for (const OtherSetting& each : rule.settings) {
        add_once(keys, each.key);
    }
    return beyond_settings(rule, route, attempt)
        .value_or(ReadBack{.outcome = Outcome::unverified,
                           .detail = "accepted by the route, and not read back from the engine",
                           .proof = Proof::asserted,
                           .findings = {{Finding::Kind::unverified, LayerId::settings, keys}}});
}

} // namespace stackrig
