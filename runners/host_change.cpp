#include "runners/host_change.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "host/systemd.hpp"
#include "runners/daemon.hpp"
#include "runners/unit_settings.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

void add_drop_in(const Route& route, const Stack& placements, HostChange& change) {
    UnitPart part;
    for (const Placement& placement : placements) {
        part.add(placement);
    }
    // Under /run it is gone after a reboot, and by this name it is read after the unit's others.
    const std::string text = drop_in_text(route.unit, part);
    change.files.push_back({runtime_units / (route.unit + ".d/zz-stackrig.conf"), text, text});
    change.reloads_units = true;
    if (route.unit.ends_with(".service")) {
        add_once(change.restarts, route.unit);
    }
    for (const std::string& unit : route.then_restart) {
        std::erase(change.restarts, unit);
        change.restarts.push_back(unit);
    }
}

} // namespace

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

HostChange host_change_for(const Stack& stack, const fs::path& folder) {
    std::map<std::string, Stack> by_route;
    for (const Placement& placement : stack) {
        by_route[placement.route.name].push_back(placement);
    }
    HostChange change;
    for (const auto& [name, placements] : by_route) {
        const Route& route = placements.front().route;
        const std::vector<Rule> rules = rules_on(placements, route.kind);
        if (route.kind == Route::Kind::unit) {
            add_drop_in(route, placements, change);
        } else if (route.kind == Route::Kind::daemon_json) {
            edit_daemon_json(route, rules, folder, change);
        } else if (route.kind == Route::Kind::containers_conf) {
            edit_containers_conf(route, rules, folder, change);
        }
    }
    return change;
}

} // namespace stackrig
