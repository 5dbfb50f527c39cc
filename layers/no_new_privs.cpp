#include "host/command.hpp"
#include "layers/layer.hpp"

#include <cap-ng.h>

namespace stackrig {
namespace {

/// Root that gives up its capabilities gets them back at exec, unless no_new_privs is set.
std::optional<int> regain_capabilities() {
    capng_clear(CAPNG_SELECT_CAPS);
    if (capng_apply(CAPNG_SELECT_CAPS) != 0) {
        return std::nullopt;
    }
    const auto permitted = parse_number<CapabilitySet>(
        status_field(run({{"cat", "/proc/self/status"}}).out, "CapPrm"), 16);
    if (!permitted) {
        return std::nullopt;
    }
    return *permitted == 0 ? EPERM : 0;
}

class NoNewPrivsLayer final : public Layer {
public:
    bool read(const Task& task, Thread& thread) const override {
        const std::string flag = status_field(task.status, "NoNewPrivs");
        thread.no_new_privs = flag == "1";
        return !flag.empty();
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return thread.no_new_privs && !inherited.no_new_privs;
    }

    [[nodiscard]] std::string describe(const Rule& /*rule*/) const override { return "set"; }

    [[nodiscard]] Fit fit(const Rule& /*rule*/, const Thread& thread) const override {
        return fit_if(thread.no_new_privs);
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& /*rule*/) const override {
        return ControlCall{.call = "exec, to regain root's capabilities",
                           .make = regain_capabilities};
    }
};

} // namespace

const Layer& no_new_privs_layer() {
    static const NoNewPrivsLayer instance;
    return instance;
}

} // namespace stackrig
