#pragma once

#include "layers/rule.hpp"

namespace stackrig {

/// Every capability that this kernel has.
CapabilitySet all_capabilities();

CapabilitySet own_bounding_set();

/// The 14 that Docker and containerd give a container.
CapabilitySet usual_container_capabilities();

constexpr CapabilitySet capability_bit(unsigned number) {
    return CapabilitySet{1} << number;
}

std::vector<unsigned> capability_numbers(CapabilitySet set,
                                         CapabilitySet among = all_capabilities());
/// As in CAP_SYS_ADMIN.
Strings capability_names(CapabilitySet set, CapabilitySet among = all_capabilities());
/// In either case, with or without CAP_.
std::optional<CapabilitySet> capability_named(const std::string& name);

} // namespace stackrig
