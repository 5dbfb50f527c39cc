#include "trials/rig_limits.hpp"

#include "host/journal.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// A sandbox whose root is not the host's fails on its way to the files that the rig has made.
Expected<> check_files_in_reach(const Engine& engine, const Stack& stack) {
    const bool shifts = std::ranges::any_of(stack, [](const Placement& each) {
        const auto* rule = std::get_if<UserNsRule>(&each.policy.rule);
        return rule != nullptr && rule->map == UserNsRule::Map::shifted;
    });
    if (!shifts || engine.shape == Engine::Shape::command ||
        engine.shape == Engine::Shape::service) {
        return {};
    }
    for (fs::path folder = state_directory(); folder.has_relative_path();
         folder = folder.parent_path()) {
        if ((fs::status(folder).permissions() & fs::perms::others_exec) == fs::perms::none) {
            return because("it failed, but a shifted root cannot pass through " + folder.string() +
                           "; set STACKRIG_STATE_DIR to a directory that every user can reach");
        }
    }
    return {};
}

/// The rig's shell must wait for input and fork, which a user's workload may never do. The default
/// workload stands for any code, and so for code that forks.
bool passes_in_place(TrialTarget& target, const Stack& stack, const Attempt& broken) {
    Workload workload = target.options().workload;
    workload.in_place = true;
    const Runner launcher = target.launcher_for(stack);
    return (has_layer(stack, LayerId::seccomp) || has_layer(stack, LayerId::pids_max)) &&
           !workload.command.empty() && target.engine().shape == Engine::Shape::one_shot &&
           broken.readings.size() < 2 &&
           !target.baseline(launcher).runs.front().readings.back().in_guest &&
           target.launch_with(workload, stack, launcher).passed();
}

} // namespace

Expected<> rule_out_rig_limits(TrialTarget& target, const Stack& stack, const Attempt& broken) {
    return check_files_in_reach(target.engine(), stack).and_then([&] {
        return require(!passes_in_place(target, stack, broken),
                       "the workload runs under it, but the shell that the rig puts around the "
                       "workload does not; give the command after `--`");
    });
}

} // namespace stackrig
