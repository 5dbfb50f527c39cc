#include "layers/capabilities.hpp"

#include "host/files.hpp"
#include "host/process.hpp"
#include "layers/layer.hpp"

#include <cap-ng.h>
#include <fmt/format.h>
#include <sys/prctl.h>

namespace stackrig {
namespace {

std::string name_of_capability(unsigned number) {
    // libcap-ng knows those of the kernel that it was built for, and 0.7.9 lacks these.
    switch (number) {
    case CAP_PERFMON:
        return "CAP_PERFMON";
    case CAP_BPF:
        return "CAP_BPF";
    case CAP_CHECKPOINT_RESTORE:
        return "CAP_CHECKPOINT_RESTORE";
    default:
        break;
    }
    // For one that it does not know, it gives nothing or "cap_NUMBER".
    const char* name = capng_capability_to_name(number);
    const bool known = name != nullptr && !std::string_view(name).starts_with("cap_");
    return "CAP_" + (known ? upper_case(name) : std::to_string(number));
}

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

CapabilitySet all_capabilities() {
    static const unsigned last =
        parse_number<unsigned>(read_setting("/proc/sys/kernel/cap_last_cap"))
            .value_or(CAP_LAST_CAP);
    return capability_bit(last + 1) - 1;
}

CapabilitySet usual_container_capabilities() {
    constexpr CapabilitySet as_proc_shows_them = 0xa80425fb;
    return as_proc_shows_them;
}

CapabilitySet own_bounding_set() {
    const std::string status = read_or_empty("/proc/self/status");
    return parse_number<CapabilitySet>(status_field(status, "CapBnd"), 16).value_or(0);
}

std::vector<unsigned> capability_numbers(CapabilitySet set, CapabilitySet among) {
    std::vector<unsigned> numbers;
    for (unsigned number = 0; number < 64; ++number) {
        if ((set & among & capability_bit(number)) != 0) {
            numbers.push_back(number);
        }
    }
    return numbers;
}

Strings capability_names(CapabilitySet set, CapabilitySet among) {
    return mapped(capability_numbers(set, among),
                  [&](unsigned number) { return name_of_capability(number); });
}

std::optional<CapabilitySet> capability_named(const std::string& name) {
    static const Strings known = capability_names(all_capabilities());
    const std::string wanted = upper_case(name);
    for (unsigned number = 0; number < known.size(); ++number) {
        if (known[number] == wanted || known[number] == "CAP_" + wanted) {
            return capability_bit(number);
        }
    }
    return std::nullopt;
}

const Layer& cap_drop_layer() {
    static const CapDropLayer instance;
    return instance;
}

} // namespace stackrig
