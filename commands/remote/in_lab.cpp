#include "commands/remote/in_lab.hpp"

#include "host/identity.hpp"
#include "lab/software.hpp"
#include "lab/vm.hpp"
#include "matrices/plan_part.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// SELinux's boot if the plan has that LSM alone.
std::unique_ptr<Vm> lab_for(const LabSystem& system, const Plan& plan) {
    const bool selinux = has(plan.layers, LayerId::selinux) && !has(plan.layers, LayerId::apparmor);
    auto vm = std::make_unique<Vm>(system, selinux ? Boot::selinux : Boot::apparmor);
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

/// Those that choose it again. The usual lab needs none.
Strings flags_for(const LabSystem& system) {
    Strings flags;
    if (system.is_own_image()) {
        flags.push_back("--lab-image=" + system.image.string());
    } else if (system.suite != default_suite) {
        flags.push_back("--lab-suite=" + system.suite);
    }
    for (const std::string& name : system.software.package_names) {
        flags.push_back("--lab-package=" + name);
    }
    for (const fs::path& file : system.software.package_files) {
        flags.push_back("--lab-package=" + file.string());
    }
    for (const SetupScript& script : system.software.scripts) {
        if (!script.of_engine) {
            flags.push_back("--lab-setup=" + script.file.string());
        }
    }
    return flags;
}

/// A trial from one system must never be recalled for another.
Checkpoint checkpoint_for(const Plan& plan, const LabSystem& system) {
    return {plan, flags_for(system).empty() && system.software.empty()
                      ? "lab"
                      : top_folder(system).filename().string()};
}

MeasureResult measure_in_lab(const Invocation& invocation, const Plan& plan,
                             const LabSystem& system, Checkpoint& checkpoint) {
    const auto needs_selinux_boot = [&](LayerId layer) {
        return layer == LayerId::selinux && !system.is_own_image();
    };
    Results results;
    Failures failures;
    for (const bool selinux : {false, true}) {
        // MicroVMs get a lab of their own, since it is a slower one.
        for (const bool kvm : {false, true}) {
            Plan part = part_of(
                plan, [&](LayerId layer) { return needs_selinux_boot(layer) == selinux; },
                [&](const Engine& engine) { return engine.needs_kvm == kvm; });
            // One layer is no stack, and the other boot has all the rest.
            part.request.stacks = plan.request.stacks && (!selinux || plan.layers.size() == 1);
            if (!part.layers.empty() && !part.engines.empty()) {
                const MeasureResult measured =
                    from_lab(run_remotely(*lab_for(system, part), invocation, part, &checkpoint));
                join_results(results, measured.results);
                append(failures, measured.failures);
            }
        }
    }
    for (HostRecord& host : results.hosts) {
        host.arguments = plan.arguments;
    }
    put_in_order(results, engine_names(plan));
    return {results, failures};
}

HostAnswers ask_labs(const Invocation& invocation, const Plan& plan, const LabSystems& systems,
                     const std::function<MeasureResult(const LabSystem&)>& ask) {
    std::vector<HostQuestion> questions;
    for (const LabSystem& system : systems) {
        questions.push_back({system.name(), flags_for(system), [&] {
                                 MeasureResult measured = ask(system);
                                 if (systems.size() > 1) {
                                     rename_hosts(measured.results, [&](const std::string& name) {
                                         return replace_all(name, "lab/", system.suite + "/");
                                     });
                                 }
                                 return measured;
                             }});
    }
    return ask_each(invocation, plan, questions);
}

} // namespace

HostAnswers measure_in_labs(const Invocation& invocation, const Plan& plan,
                            const LabSystems& systems) {
    std::vector<Checkpoint> checkpoints;
    HostAnswers all = ask_labs(invocation, plan, systems, [&](const LabSystem& system) {
        return measure_in_lab(invocation, plan, system,
                              checkpoints.emplace_back(checkpoint_for(plan, system)));
    });
    if (all.failures.empty()) {
        std::ranges::for_each(checkpoints, &Checkpoint::discard);
    }
    return all;
}

HostAnswers check_in_labs(const Invocation& invocation, const Plan& plan,
                          const LabSystems& systems) {
    return ask_labs(invocation, plan, systems, [&](const LabSystem& system) {
        return from_lab(run_remotely(*lab_for(system, plan), invocation, plan));
    });
}

MeasureResult tighten_in_lab(const Invocation& invocation, const Plan& plan,
                             const LabSystem& system, const fs::path& out) {
    MeasureResult measured =
        from_lab(tighten_remotely(*lab_for(system, plan), invocation, plan, out));
    record_flags(measured.results, flags_for(system));
    return measured;
}

std::string describe_plan_in_labs(const Invocation& invocation, const Plan& plan,
                                  const LabSystems& systems) {
    std::string text;
    for (const LabSystem& system : systems) {
        text += systems.size() > 1 ? "On " + system.suite + ":\n" : "";
        text += dry_run_remotely(*lab_for(system, plan), invocation, plan);
    }
    return text;
}

} // namespace stackrig
