#include "matrices/in_lab.hpp"

#include "engines/supplies.hpp"
#include "host/error.hpp"
#include "host/files.hpp"
#include "host/identity.hpp"
#include "lab/vm.hpp"
#include "matrices/results/json.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// The words of commands that name files. The guest's own programs win over these.
std::vector<fs::path> files_in_commands(const Plan& plan) {
    Strings words = plan.request.command;
    if (!plan.request.units.empty()) {
        append(words, split(plan.request.workload));
    }
    for (const EnginePlan& each : plan.engines) {
        for (const Step& step : each.engine.steps()) {
            append(words, words_of(step));
        }
    }
    std::vector<fs::path> files;
    for (const std::string& word : words) {
        std::error_code ignored;
        const std::string path = fs::absolute(word, ignored);
        if (fs::is_regular_file(path, ignored) && !path.starts_with("/proc/") &&
            !path.starts_with("/sys/")) {
            files.emplace_back(path);
        }
    }
    return files;
}

bool needs_kvm(const EnginePlan& plan) {
    return plan.engine.needs_kvm;
}

Finished ask_lab(Vm& vm, Strings words, const Plan& plan) {
    if (std::ranges::any_of(plan.engines, needs_kvm)) {
        vm.expect_guests();
    }
    vm.carry_in(files_in_commands(plan), Vm::Existing::keep);
    vm.carry_in(plan.files, Vm::Existing::replace);
    words.insert(words.begin(), "stackrig");
    append(words, arguments_for(plan.request));
    Strings secrets;
    for (const EnginePlan& each : plan.engines) {
        append(secrets, Secrets(each.engine).given());
    }
    return vm.run(words, secrets);
}

Results results_from_lab(Vm& vm, Strings words, const Plan& plan) {
    words.emplace_back("--json=-");
    const Finished finished = ask_lab(vm, words, plan);
    if (finished.out.empty()) {
        const std::string message = "stackrig gave no results in the lab: " + finished.complaint();
        if (finished.exit && finished.exit->code == 2) {
            throw InputError(message);
        }
        throw Error(message);
    }
    Results results = parse_results(finished.out, "the lab's results");
    results.hosts.at(0).lab = has_kvm() ? "kvm" : "emulated";
    return results;
}

/// For work that takes a single boot.
Boot boot_for(const Plan& plan) {
    return has(plan.layers, LayerId::selinux) && !has(plan.layers, LayerId::apparmor)
               ? Boot::selinux
               : Boot::apparmor;
}

} // namespace

Results check_in_lab(const Plan& plan) {
    Vm vm(boot_for(plan));
    return results_from_lab(vm, {"check"}, plan);
}

Results tighten_in_lab(const Plan& plan, const fs::path& folder, int sandboxes) {
    Vm vm(boot_for(plan));
    Results results = results_from_lab(
        vm, {"tighten", "--out=" + folder.string(), "--sandboxes=" + std::to_string(sandboxes)},
        plan);
    vm.carry_out(folder);
    return results;
}

Results measure_in_lab(const Plan& plan) {
    Results results;
    for (const bool selinux : {false, true}) {
        // MicroVMs get a lab of their own, since it is a slower one.
        for (const bool kvm : {false, true}) {
            const Plan part = part_of(
                plan, [&](LayerId layer) { return (layer == LayerId::selinux) == selinux; },
                [&](const Engine& engine) { return engine.needs_kvm == kvm; });
            if (!part.layers.empty() && !part.engines.empty()) {
                Vm vm(selinux ? Boot::selinux : Boot::apparmor);
                join_results(results, results_from_lab(vm, {"run"}, part));
            }
        }
    }
    for (HostRecord& host : results.hosts) {
        host.arguments = arguments_for(plan.request);
    }
    put_in_order(results, engine_names(plan), layer_names);
    return results;
}

std::string describe_plan_in_lab(const Plan& plan) {
    Vm vm(boot_for(plan));
    const Finished finished = ask_lab(vm, {"run", "--dry-run"}, plan);
    if (!finished.ok()) {
        throw Error("the dry run failed in the lab: " + finished.complaint());
    }
    return finished.out;
}

} // namespace stackrig
