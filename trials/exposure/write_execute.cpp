#include "trials/exposure/write_execute.hpp"

#include "engines/engine.hpp"
#include "host/files.hpp"
#include "host/mounts.hpp"
#include "host/systemd.hpp"
#include "trials/exposure/program.hpp"
#include "trials/settings_reach.hpp"

namespace stackrig {
namespace {

/// Another drop-in may have turned the setting off again, and a + exempts a command from it.
bool unit_passes_it_on(const Route& route) {
    if (route.wraps_launch()) {
        return true;
    }
    const UnitProperties properties = UnitProperties::of(route.unit);
    return properties["MemoryDenyWriteExecute"] == "yes" &&
           !contains(properties["ExecStartEx"], "privileged");
}

Observations probe_memory_under(const SettingsRule& rule, Rig& rig) {
    const Placement placement{{"canary", rule}, launch_route(), Runner::systemd};
    const fs::path root = rig.folder() / rig.new_id();
    fs::create_directories(root / "bin");
    const Engine canary = command_engine(
        {install_probe(root), "setting:write_execute_memory", "function:executable_memory"});
    const Attempt attempt =
        run_sandbox(rig, {{.stack = {placement}, .launcher = Runner::systemd}, canary, ""});
    remove_tree(root);
    return parse_observations(attempt.output, {});
}

} // namespace

void correct_for_write_execute(Observations& copied, Rig& rig, const LaunchRequest& request,
                               const Attempt& attempt) {
    for (Placement placement : request.stack) {
        auto* rule = std::get_if<SettingsRule>(&placement.policy.rule);
        if (rule == nullptr ||
            observation_of(copied, "write_execute_memory").answer != Answer::open) {
            continue;
        }
        std::erase_if(rule->settings, [](const OtherSetting& each) {
            return each.key != "MemoryDenyWriteExecute" ||
                   each.kind != OtherSetting::Kind::confines;
        });
        if (rule->settings.empty()) {
            continue;
        }
        const UnitReach reach = reach_of(placement.route, attempt);
        const auto descends =
            reach.known && attempt.saw_engine() ? std::optional(reach.descends) : std::nullopt;
        if (descends == false) {
            continue;
        }
        const Observations real = descends && unit_passes_it_on(placement.route)
                                      ? probe_memory_under(*rule, rig)
                                      : Observations{};
        for (const char* name : {"write_execute_memory", "executable_memory"}) {
            copied[name] = observation_of(real, name);
        }
    }
}

} // namespace stackrig
