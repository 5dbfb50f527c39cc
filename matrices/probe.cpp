#include "matrices/probe.hpp"

#include "matrices/check.hpp"
#include "matrices/host_record.hpp"
#include "matrices/routing.hpp"
#include "trials/engine_under_test.hpp"
#include "trials/exposure/summary.hpp"

namespace stackrig {

Plan without_policies(Plan plan) {
    plan.request.policies.clear();
    plan.request.layers.clear();
    plan.request.routes.clear();
    plan.policies.clear();
    plan.layers.clear();
    for (EnginePlan& each : plan.engines) {
        each.cells.clear();
    }
    return plan;
}

MeasureResult probe_engines(Plan plan) {
    plan.options.probes = true;
    keep_active_lsm(plan);
    std::vector<Stack> stacks;
    for (const EnginePlan& each : plan.engines) {
        Plan alone = plan;
        alone.engines = {each};
        stacks.push_back(deployed_stack(alone, SeveralRoutes::take_first));
    }
    const auto started = Clock::now();
    Results results{.hosts = {describe_host(plan, Measurement::probe)}, .cells = {}};
    const Failures failures = with_plan(plan, results, [&](Rig& rig) {
        for (auto stack = stacks.begin(); const EnginePlan& each : plan.engines) {
            EngineUnderTest target(rig, each.engine, each.launcher);
            if (stack->empty()) {
                note_exposure(target, target.available(), std::nullopt);
            } else {
                append(results.cells, check_stack(target, each, *stack));
            }
            results.hosts[0].engines.push_back(target.record());
            ++stack;
        }
    });
    results.hosts[0].milliseconds = since(started).count();
    return {results, failures};
}

} // namespace stackrig
