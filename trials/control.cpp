#include "trials/control.hpp"

#include "host/child.hpp"
#include "host/process_tree.hpp"
#include "host/shared.hpp"
#include "layers/layer.hpp"
#include "runners/confinement.hpp"

#include <sys/resource.h>

namespace stackrig {
namespace {

struct Report {
    bool reached = false;
    bool returned = false;
    std::optional<int> answer;
};

const std::string allowed = "allowed";

/// Nothing if the canary did not get as far as the call.
std::optional<std::string> ask_canary(const ControlCall& probe, const Confinement& confinement) {
    const Shared<Report> report;
    Child canary([&] {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        try {
            probe.prepare();
            confinement.apply();
        } catch (const Error&) {
            return 1;
        }
        report->reached = true;
        report->answer = probe.make();
        report->returned = true;
        return 0;
    });
    const auto exit = canary.wait(after(Seconds{120}));
    if (const auto answer = report->answer) {
        return *answer == 0 ? allowed : errno_text(*answer);
    }
    if (report->reached && !report->returned && exit && exit->signal == SIGSYS) {
        return exit->text();
    }
    return std::nullopt;
}

} // namespace

Control run_control(const Rule& rule, const std::string& id) {
    const auto probe = layer(layer_of(rule)).control_call(rule);
    if (!probe) {
        return {Control::Result::no_probe, {}, {}, {}};
    }
    const auto without = ask_canary(*probe, Confinement({}, id));
    const auto with = ask_canary(*probe, Confinement({rule}, id));
    if (layer_of(rule) == LayerId::pids_max) {
        sweep(id);
    }
    const bool bites = without == allowed && with && with != allowed;
    const std::string lost = "the canary did not reach the call";
    return {.result = bites ? Control::Result::bites : Control::Result::does_not_bite,
            .call = probe->call,
            .without = without.value_or(lost),
            .with = with.value_or(lost)};
}

} // namespace stackrig
