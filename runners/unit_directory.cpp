#include "runners/unit_directory.hpp"

#include "engines/unit_export.hpp"
#include "host/files.hpp"
#include "host/progress.hpp"
#include "host/systemd.hpp"

namespace stackrig {
namespace {

enum class Start { as_asked, in_own_folder, in_mounted_folder };

std::vector<Property> properties_for(Start start, const LaunchPlan& launch) {
    const fs::path& directory =
        start == Start::as_asked ? launch.command.directory : launch.scratch;
    std::vector<Property> properties{{"WorkingDirectory", directory.string()}};
    if (start == Start::in_mounted_folder) {
        // The root file system and the guest's kernel are beside the launch's folder.
        properties.push_back({"BindPaths", property::BindMount{launch.scratch.parent_path()}});
    }
    return properties;
}

/// systemd alone knows what some settings hide, so it is asked with a unit that does nothing.
bool can_start(Start start, const LaunchPlan& launch, const Strings& lines) {
    Systemd& systemd = Systemd::connection();
    const std::string unit = launch.id + "-" + random_hex(4) + ".service";
    const TransientDropIn drop_in(unit, lines);
    std::vector<Property> properties = properties_for(start, launch);
    properties.push_back({"Type", std::string("oneshot")});
    properties.push_back({"ExecStartEx", property::Exec{"/bin/true", {"true"}}});
    const Systemd::Job job = systemd.start_transient(unit, properties);
    const Deadline deadline = after(Seconds{60});
    while (!systemd.result_of(job) && wait_readable({systemd.fd()}, deadline)) {
    }
    const int status = systemd.main_exit(unit).value_or(Exit{}).code;
    systemd.discard(unit);
    return status != Systemd::chdir_status;
}

Start choose_start(const LaunchPlan& launch, const Strings& lines) {
    for (const Start start : {Start::as_asked, Start::in_own_folder, Start::in_mounted_folder}) {
        if (can_start(start, launch, lines)) {
            return start;
        }
    }
    // The launch itself will fail, and name the directory.
    return Start::as_asked;
}

} // namespace

std::vector<Property> directory_properties(const LaunchPlan& launch) {
    // These cannot hide a directory, and a search varies them at every launch.
    static const Strings harmless{"SystemCall",       "CapabilityBoundingSet=", "NoNewPrivileges=",
                                  "AppArmorProfile=", "SELinuxContext=",        "TasksMax="};
    Strings lines = launch.lines;
    std::erase_if(lines, [](const std::string& line) { return starts_with_any(line, harmless); });
    if (lines.empty() || launch.scratch.empty()) {
        return properties_for(Start::as_asked, launch);
    }
    static std::map<std::pair<fs::path, Strings>, Start> chosen;
    const fs::path& asked = launch.command.directory;
    const bool is_own = asked == launch.scratch;
    const std::pair key{is_own ? asked.parent_path() : asked, lines};
    if (!chosen.contains(key)) {
        const Start start = choose_start(launch, lines);
        static std::set<fs::path> said;
        if (start != Start::as_asked && !is_own && said.insert(asked).second) {
            announce("stackrig: warning: the unit's settings hide the working directory " +
                     asked.string() + ", so under them the command starts in an empty one");
        }
        chosen[key] = start;
    }
    return properties_for(chosen[key], launch);
}

TransientDropIn::TransientDropIn(const std::string& unit, const Strings& lines)
    : file_(runtime_units / (unit + ".d") / "policy.conf") {
    fs::create_directory(file_.parent_path());
    create_file(file_, drop_in_text(unit, {{}, lines}));
}

TransientDropIn::~TransientDropIn() {
    std::error_code ignored;
    fs::remove_all(file_.parent_path(), ignored);
}

} // namespace stackrig
