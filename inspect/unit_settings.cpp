#include "inspect/unit_settings.hpp"

#include "host/systemd.hpp"
#include "policies/systemd_settings.hpp"
#include "trials/exposure/beyond_stand_in.hpp"
#include "trials/exposure/setting_checks.hpp"
#include "trials/exposure/stand_in.hpp"

#include <sys/stat.h>

namespace stackrig {
namespace {

/// Whether the process was started under what systemd says of the unit now.
bool is_newer_than_its_files(const Process& process, const UnitProperties& unit) {
    const auto started = parse_stat(process.read("stat")).value_or(TaskStat{}).started();
    return unit["NeedDaemonReload"] == "no" && !contains(unit["ExecStartEx"], "privileged") &&
           std::ranges::all_of(split(unit["FragmentPath"] + " " + unit["DropInPaths"]),
                               [&](const std::string& file) {
                                   struct stat info{};
                                   return stat(file.c_str(), &info) == 0 &&
                                          Seconds(info.st_ctim.tv_sec) +
                                                  std::chrono::nanoseconds(info.st_ctim.tv_nsec) <=
                                              started.time_since_epoch();
                               });
}

} // namespace

Observations probe_unit_settings(const std::string& unit, const ProcessPosture& process,
                                 const Policy& settings) {
    const Stack stack{{settings, {}}};
    const Strings paths = paths_named_in(stack);
    Strings arguments = with(probe_arguments(paths), {"setting", "path"});
    Strings probes{"entry_32bit"};
    for (const SystemdSetting& each : systemd_settings()) {
        append(probes,
               mapped(each.checks, [](const auto& check) { return std::string(check.probe); }));
    }
    for (const std::string& probe : probes) {
        add_once(arguments, word_for(description_of(probe)->kind) + ":" + probe);
    }
    StandIns stand_ins("stackrig-" + random_hex(8), arguments, paths);
    stand_ins.take({process});
    Observations answers = most_open(stand_ins.answers);
    const auto running = Process::open(process.pid);
    const Strings cgroups = running ? units_cgroups(*running) : Strings{};
    if (has_setting(stack, "SocketBindDeny") && !cgroups.empty()) {
        answers.merge(probe_binds(cgroups.front()));
    }
    // The kernel does not show this ban, and a stand-in cannot copy it.
    const UnitProperties properties = UnitProperties::of(unit);
    if (Observation& seen = answers["write_execute_memory"];
        seen.answer == Answer::open && properties["MemoryDenyWriteExecute"] == "yes") {
        seen.answer = running && is_newer_than_its_files(*running, properties) ? Answer::closed
                                                                               : Answer::unknown;
    }
    return answers;
}

} // namespace stackrig
