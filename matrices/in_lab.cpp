#include "matrices/in_lab.hpp"

#include "host/error.hpp"
#include "host/files.hpp"
#include "lab/vm.hpp"
#include "matrices/results/json.hpp"
#include "matrices/results/verdict.hpp"

namespace stackrig {
namespace {

/// The words of commands that name files. The guest's own programs win over these.
std::vector<fs::path> files_in_commands(const Plan& plan) {
    Strings words = plan.request.command;
    if (!plan.request.units.empty()) {
        append(words, split(plan.request.workload));
    }
    for (const EnginePlan& each : plan.engines) {
        for (const Template& command : {each.engine.prepare, each.engine.launch(),
                                        each.engine.ready, each.engine.exec, each.engine.stop}) {
            append(words, command);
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

/// Returns the exit status and the standard output.
Finished ask_lab(Strings words, const Plan& plan, const Request& request, bool selinux) {
    Vm vm(selinux ? Boot::selinux : Boot::apparmor);
    vm.carry_in(files_in_commands(plan), Vm::Existing::keep);
    vm.carry_in(plan.files, Vm::Existing::replace);
    words.insert(words.begin(), "stackrig");
    append(words, arguments_for(request));
    return vm.run(words);
}

} // namespace

Results results_from_lab(const std::string& subcommand, const Plan& plan, const Request& request,
                         bool selinux) {
    const Finished finished = ask_lab({subcommand, "--json=-"}, plan, request, selinux);
    if (finished.out.empty()) {
        const std::string message = "stackrig gave no results in the lab: " + finished.complaint();
        if (finished.exit && finished.exit->code == 2) {
            throw InputError(message);
        }
        throw Error(message);
    }
    Results results = parse_results(finished.out, "the lab's results");
    results.hosts.at(0).lab = lab_has_kvm() ? "kvm" : "emulated";
    return results;
}

Results measure_in_lab(const Plan& plan) {
    Results results;
    for (const bool selinux : {false, true}) {
        Request part = plan.request;
        part.layers.clear();
        for (const LayerId layer : plan.layers) {
            if ((layer == LayerId::selinux) == selinux) {
                part.layers.push_back(name_of(layer));
            }
        }
        if (!part.layers.empty()) {
            join_results(results, results_from_lab("run", plan, part, selinux), layer_names);
        }
    }
    return results;
}

std::string describe_plan_in_lab(const Plan& plan) {
    const bool selinux = plan.layers == std::vector{LayerId::selinux};
    const Finished finished = ask_lab({"run", "--dry-run"}, plan, plan.request, selinux);
    if (!finished.ok()) {
        throw Error("the dry run failed in the lab: " + finished.complaint());
    }
    return finished.out;
}

} // namespace stackrig
