#include "layers/capabilities.hpp"

#include "host/files.hpp"
#include "host/process.hpp"

#include <cap-ng.h>

namespace stackrig {

CapabilitySet all_capabilities() {
    static const unsigned last =
        parse_number<unsigned>(trim(read_file("/proc/sys/kernel/cap_last_cap").value_or("")))
            .value_or(CAP_LAST_CAP);
    return capability_bit(last + 1) - 1;
}

CapabilitySet own_bounding_set() {
    const std::string status = read_file("/proc/self/status").value_or("");
    return parse_number<CapabilitySet>(status_field(status, "CapBnd"), 16).value_or(0);
}

std::vector<unsigned> capability_numbers(CapabilitySet set) {
    std::vector<unsigned> numbers;
    for (unsigned number = 0; number < 64; ++number) {
        if ((set & all_capabilities() & capability_bit(number)) != 0) {
            numbers.push_back(number);
        }
    }
    return numbers;
}

Strings capability_names(CapabilitySet set) {
    Strings names;
    for (const unsigned number : capability_numbers(set)) {
        const char* name = capng_capability_to_name(number);
        names.push_back("CAP_" + (name == nullptr ? std::to_string(number) : upper_case(name)));
    }
    return names;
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
