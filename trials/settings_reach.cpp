#include "trials/settings_reach.hpp"

#include "host/systemd.hpp"

#include <algorithm>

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

} // namespace

UnitReach reach_of(const Route& route, const Attempt& attempt) {
    const auto confined = route.kind->confined_unit(attempt.sandbox_id);
    if (!confined) {
        return {.descends = true, .known = true};
    }
    const UnitCgroups cgroups(*confined);
    const auto inside = [&](const std::string& cgroup) { return cgroups.holds(cgroup); };
    UnitReach reach{route.wraps_launch() ? "the launch's unit" : *confined, {}, true, true};
    for (const Reading& reading : attempt.readings) {
        for (const ProcessPosture& process : reading.engine) {
            const std::string own = process.cgroups.empty() ? "" : process.cgroups.front();
            reach.known = reach.known && !own.empty();
            reach.outside = own.empty() || inside(own) ? reach.outside : own;
            reach.descends = reach.descends && std::ranges::any_of(process.cgroups, inside);
        }
    }
    return reach;
}

} // namespace stackrig
