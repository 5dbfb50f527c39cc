#include "layers/capabilities.hpp"

#include "host/files.hpp"
#include "host/process.hpp"

#include <cap-ng.h>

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

} // namespace

CapabilitySet all_capabilities() {
    static const unsigned last =
        parse_number<unsigned>(read_setting("/proc/sys/kernel/cap_last_cap"))
            .value_or(CAP_LAST_CAP);
    return capability_bit(last + 1) - 1;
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

} // namespace stackrig
