#include "trials/workload_question.hpp"

#include "host/files.hpp"
#include "results/verdict.hpp"
#include "trials/exposure/probing.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

/// A workload that passes if its own /proc/self/status shows that it lacks the rule. It uses only
/// the shell's builtins. Nothing for a layer that does not show there.
std::optional<std::string> lacks(const Rule& rule) {
    std::string test;
    if (const auto* cap_drop = std::get_if<CapDropRule>(&rule)) {
        test = fmt::format(R"([ "$k" = CapBnd: ] && [ $((0x$v & {})) != 0 ])",
                           cap_drop->dropped & ~cap_drop->regained);
    } else if (layer_of(rule) == LayerId::seccomp) {
        test = R"([ "$k$v" = Seccomp:0 ])";
    } else if (layer_of(rule) == LayerId::no_new_privs) {
        test = R"([ "$k$v" = NoNewPrivs:0 ])";
    } else {
        return std::nullopt;
    }
    return "while read -r k v; do " + test + " && exit 0; done </proc/self/status; exit 1";
}

std::string only_on_this_kernel() {
    const std::string file = "/proc/sys/kernel/random/boot_id";
    return fmt::format(R"(read -r id <{}; [ "$id" = {} ] || exit 1; )", file,
                       shell_quote(trim(read_file(file).value_or(""))));
}

void judge_guests_filter(std::optional<bool> refuses, Trial& trial) {
    trial.proof = Proof::probed;
    if (!refuses) {
        trial.outcome = Outcome::inconclusive;
        trial.proof.reset();
        trial.detail =
            "the workload runs on a kernel of its own, whose filters cannot be read from the host";
    } else if (*refuses) {
        trial.outcome = Outcome::works;
        trial.detail = "the code inside the sandbox has a filter, and is refused each forbidden "
                       "call that the probe makes";
        std::erase_if(trial.findings,
                      [](const Finding& each) { return each.kind == Finding::Kind::engine_alone; });
    } else {
        trial.outcome = Outcome::not_landed;
        trial.threads = {};
        trial.detail = "the code inside the sandbox can make a call that the policy forbids";
    }
}

/// A container's file speaks of the code inside, so in a guest the engine's own threads say
/// nothing.
void ask_guest(TrialTarget& target, const Stack& stack, const Rule& rule, Trial& trial) {
    const auto passes = [&](const std::string& script) {
        return target.launch_with({script, ""}, stack, target.launcher_for(stack)).passed();
    };
    const std::string key = layer_of(rule) == LayerId::cap_drop ? "CapBnd:" : "NoNewPrivs:";
    trial.proof = Proof::probed;
    trial.threads = {};
    std::erase_if(trial.findings,
                  [](const Finding& each) { return each.kind == Finding::Kind::engine_alone; });
    if (passes(fmt::format(R"(({}) && exit 1; while read -r k v; do [ "$k" = {} ] && exit 0; )"
                           "done </proc/self/status; exit 1",
                           lacks(rule).value(), key))) {
        trial.outcome = Outcome::works;
        trial.detail = "the code inside the sandbox says that it has it";
    } else if (passes(lacks(rule).value())) {
        trial.outcome = Outcome::not_landed;
        trial.detail = "the code inside the sandbox says that it has not";
    } else {
        trial.outcome = Outcome::inconclusive;
        trial.proof.reset();
        trial.detail = "the workload runs on a kernel of its own, which does not show it";
    }
}

} // namespace

void question_workload(TrialTarget& target, const Stack& stack, const Placement& placement,
                       const Attempt& attempt, const ProbePair& probed, Trial& trial) {
    const Policy& policy = placement.policy;
    const auto question = lacks(policy.rule);
    if (question && policy.layer() != LayerId::seccomp && users_lines(placement) &&
        attempt.readings.back().in_guest && trial.outcome != Outcome::inconclusive) {
        ask_guest(target, stack, policy.rule, trial);
        return;
    }
    if (!question || !holds(trial) || placement.route.target() != PolicyTarget::sandbox ||
        attempt.readings.back().saw_workload) {
        return;
    }
    // A VMM may take a filter of its own by a flag, which then shows on top of what it had. Any
    // other filter is a container's profile, and is meant for a guest too.
    const bool binds_guest =
        policy.layer() == LayerId::seccomp &&
        (trial.outcome == Outcome::already || policy.origin.form != Origin::Form::own);
    const bool in_guest = attempt.readings.back().in_guest;
    if (in_guest && !binds_guest && target.engine().exec_takes_input) {
        return;
    }
    const Workload workload{(binds_guest ? "" : only_on_this_kernel()) + *question, ""};
    if (target.launch_with(workload, stack, target.launcher_for(stack)).passed()) {
        trial.outcome = Outcome::not_landed;
        trial.proof = Proof::probed;
        trial.threads = {};
        trial.detail =
            "the engine process has it, but the code inside the sandbox says that it has not";
    } else if (binds_guest && in_guest) {
        judge_guests_filter(refuses_in_sandbox(std::get<SeccompRule>(policy.rule), probed), trial);
    } else if (!in_guest && target
                                .launch_with({"[ ! -r /proc/self/status ]", ""}, stack,
                                             target.launcher_for(stack))
                                .passed()) {
        trial.outcome = Outcome::inconclusive;
        trial.proof.reset();
        trial.detail = "the rig cannot read the workload, which has no /proc to be asked from";
    }
}

} // namespace stackrig
