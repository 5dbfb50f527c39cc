// Whether an engine is launched again over its old state, and how a service is.
#include "trials/engine_under_test.hpp"

namespace stackrig {

bool EngineUnderTest::may_relaunch(const Baseline& baseline) {
    if (engine_.shape != Engine::Shape::service) {
        return baseline.runs.back().left_state;
    }
    if (!rig_.options().allow_restart || !rig_.may_restart(engine_.unit)) {
        return false;
    }
    if (const Strings others = dependants_of(engine_.unit); !others.empty()) {
        no_relaunch_ = "its stop was not tried, since that would stop " + first_few(others);
    }
    return !no_relaunch_;
}

void EngineUnderTest::try_relaunch(Baseline& baseline, Runner launcher) {
    LaunchSpec spec = spec_for({}, launcher);
    spec.relaunch = true;
    const Attempt bare = carry_out(spec);
    if (bare.passed()) {
        relaunches_ = true;
        baseline.runs.push_back(bare);
        return;
    }
    // One chance failure must not take the relaunch out of every trial.
    const Attempt again = bare.earlier ? carry_out(spec) : bare;
    if (again.passed() || !again.earlier) {
        note_flaky(bare.detail);
    } else {
        no_relaunch_ =
            "only first launches were tried, since with no layer it fails " + bare.detail;
    }
}

Attempt EngineUnderTest::relaunch_service(const LaunchSpec& spec) {
    Attempt result;
    if (const auto failure = rig_.host().stop_and_start(engine_.unit, restart_timeout())) {
        result.fail(*failure);
    } else {
        result = await_service(spec);
    }
    result.commands.insert(result.commands.begin(), "stop and start " + engine_.unit);
    return result;
}

} // namespace stackrig
