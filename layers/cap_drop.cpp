#include "layers/capabilities.hpp"
#include "layers/layer.hpp"

#include <cap-ng.h>
#include <fmt/format.h>
#include <sys/prctl.h>

namespace stackrig {
namespace {

class CapDropLayer final : public Layer {
public:
    bool read(const Task& task, Thread& thread) const override {
        bool whole = true;
        const auto set = [&](const char* key) {
            const auto bits = parse_number<CapabilitySet>(status_field(task.status, key), 16);
            whole = whole && bits;
            return bits.value_or(0);
        };
        thread.capabilities = {.inheritable = set("CapInh"),
                               .permitted = set("CapPrm"),
                               .effective = set("CapEff"),
                               .bounding = set("CapBnd"),
                               .ambient = set("CapAmb")};
        return whole;
    }

    [[nodiscard]] bool applied(const Posture& thread, const Posture& inherited) const override {
        return (inherited.capabilities.reachable() & ~thread.capabilities.reachable()) != 0;
    }

    [[nodiscard]] std::string describe(const Rule& rule) const override {
        const auto& own = std::get<CapDropRule>(rule);
        const Strings dropped = capability_names(own.dropped);
        const Strings kept = capability_names(~own.dropped);
        const std::string regained = own.regained == 0
                                         ? ""
                                         : "; in a user namespace, the engine process may regain " +
                                               join(capability_names(own.regained), ", ");
        if (kept.size() < dropped.size()) {
            return "keep " + (kept.empty() ? "none" : join(kept, ", ")) + regained;
        }
        return "drop " + join(dropped, ", ") + regained;
    }

    [[nodiscard]] Fit fit(const Rule& rule, const Thread& thread) const override {
        const auto& own = std::get<CapDropRule>(rule);
        const CapabilitySet excused = thread.user_ns.depth > 0 ? own.regained : 0;
        return fit_if((thread.capabilities.reachable() & own.dropped & ~excused) == 0);
    }

    [[nodiscard]] std::optional<ControlCall> control_call(const Rule& rule) const override {
        for (const unsigned number : capability_numbers(std::get<CapDropRule>(rule).dropped)) {
            if (prctl(PR_CAPBSET_READ, number) != 1) {
                continue;
            }
            // Claiming a capability is harmless for every one of them, as using it is not.
            return ControlCall{.call = "capset, to claim " +
                                       capability_names(capability_bit(number))[0],
                               .make = [number] {
                                   capng_get_caps_process();
                                   capng_update(CAPNG_ADD, CAPNG_INHERITABLE, number);
                                   return capng_apply(CAPNG_SELECT_CAPS) == 0 ? 0 : EPERM;
                               }};
        }
        return std::nullopt;
    }
};

} // namespace

const Layer& cap_drop_layer() {
    static const CapDropLayer instance;
    return instance;
}

} // namespace stackrig
