// Whether a subject is launched again over its old state, and how a service is.
#include "trials/engine_under_test.hpp"

namespace stackrig {

bool Subject::may_relaunch(const Baseline& baseline) {
    if (engine_.shape != Engine::Shape::service) {
        return baseline.runs.back().left_state;
    }
    if (!rig_.settings().allow_restart || rig_.guests_of(engine_.unit)) {
        return false;
    }
    if (const Strings others = dependants_of(engine_.unit); !others.empty()) {
        no_relaunch_ = "its stop was not tried, since that would stop " + first_few(others);
    }
    return !no_relaunch_;
}

void Subject::try_relaunch(Baseline& baseline, Runner launcher) {
    Errand errand = errand_for({}, launcher);
    errand.relaunch = true;
    const Attempt bare = carry_out(errand);
    if (bare.passed()) {
        relaunches_ = true;
        baseline.runs.push_back(bare);
        return;
    }
    // One chance failure must not take the relaunch out of every trial.
    const Attempt again = bare.earlier ? carry_out(errand) : bare;
    if (again.passed() || !again.earlier) {
        note_flaky(bare.detail);
    } else {
        no_relaunch_ =
            "only first launches were tried, since with no layer it fails " + bare.detail;
    }
}

Attempt Subject::relaunch_service(const Errand& errand) {
    Attempt result;
    if (const auto setback = rig_.host().stop_and_start(engine_.unit, restart_timeout())) {
        result.fail(*setback);
    } else {
        result = await_service(errand);
    }
    result.commands.insert(result.commands.begin(), "stop and start " + engine_.unit);
    return result;
}

} // namespace stackrig
