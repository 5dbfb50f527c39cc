#include "trials/exposure/write_execute.hpp"

#include "engines/engine.hpp"
#include "host/files.hpp"
#include "host/mounts.hpp"
#include "trials/exposure/program.hpp"
#include "trials/settings_reach.hpp"

namespace stackrig {
namespace {

Observations probe_memory_under(const Placement& placement, Rig& rig, Runner launcher) {
    const fs::path root = rig.folder() / rig.new_id();
    fs::create_directories(root / "bin");
    const Engine canary = command_engine(
        {install_probe(root), "setting:write_execute_memory", "function:executable_memory"});
    const Attempt attempt =
        run_sandbox(rig, {{.stack = {placement}, .launcher = launcher}, canary, ""});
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
        const std::optional<bool> descends = descends_from_unit(placement.route, attempt);
        if (descends == false) {
            continue;
        }
        const Observations real = descends && placement.route.wraps_launch()
                                      ? probe_memory_under(placement, rig, request.launcher)
                                      : Observations{};
        for (const char* name : {"write_execute_memory", "executable_memory"}) {
            copied[name] = observation_of(real, name);
        }
    }
}

} // namespace stackrig
