#include "commands/remote/in_lab.hpp"

#include "host/identity.hpp"
#include "lab/vm.hpp"
#include "matrices/plan_part.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// SELinux's boot if the plan has that LSM alone.
std::unique_ptr<Vm> lab_for(const Plan& plan) {
    const bool selinux = has(plan.layers, LayerId::selinux) && !has(plan.layers, LayerId::apparmor);
    auto vm = std::make_unique<Vm>(selinux ? Boot::selinux : Boot::apparmor);
    if (std::ranges::any_of(plan.engines,
                            [](const EnginePlan& each) { return each.engine.needs_kvm; })) {
        vm->expect_guests();
    }
    return vm;
}

MeasureResult from_lab(MeasureResult measured) {
    measured.results.hosts.at(0).lab = has_kvm() ? "kvm" : "emulated";
    return measured;
}

} // namespace

MeasureResult check_in_lab(const Invocation& invocation, const Plan& plan) {
    return from_lab(run_remotely(*lab_for(plan), invocation, plan));
}

MeasureResult tighten_in_lab(const Invocation& invocation, const Plan& plan, const fs::path& out) {
    return from_lab(tighten_remotely(*lab_for(plan), invocation, plan, out));
}

MeasureResult measure_in_lab(const Invocation& invocation, const Plan& plan) {
    Checkpoint checkpoint(plan, "lab");
    Results results;
    Failures failures;
    for (const bool selinux : {false, true}) {
        // MicroVMs get a lab of their own, since it is a slower one.
        for (const bool kvm : {false, true}) {
            const Plan part = part_of(
                plan, [&](LayerId layer) { return (layer == LayerId::selinux) == selinux; },
                [&](const Engine& engine) { return engine.needs_kvm == kvm; });
            if (!part.layers.empty() && !part.engines.empty()) {
                const MeasureResult measured =
                    from_lab(run_remotely(*lab_for(part), invocation, part, &checkpoint));
                join_results(results, measured.results);
                append(failures, measured.failures);
            }
        }
    }
    if (failures.empty()) {
        checkpoint.discard();
    }
    for (HostRecord& host : results.hosts) {
        host.arguments = plan.arguments;
    }
    put_in_order(results, engine_names(plan));
    return {results, failures};
}

std::string describe_plan_in_lab(const Invocation& invocation, const Plan& plan) {
    return dry_run_remotely(*lab_for(plan), invocation, plan);
}

} // namespace stackrig
