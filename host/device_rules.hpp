#pragma once

#include "host/text.hpp"

#include <compare>

namespace stackrig {

/// What may be done with some devices. A rule for one device counts before a rule for its major
/// number, that before one for its minor number, and that before the one for all.
struct DeviceRule {
    static constexpr std::int64_t any = -1;

    bool is_block = false;
    std::int64_t major = any;
    std::int64_t minor = any;
    /// Letters of "rwm".
    std::string access = {};

    bool operator==(const DeviceRule&) const = default;
};

using DeviceRules = std::vector<DeviceRule>;

/// The rules of the cgroups that `membership`, the text of /proc/PID/cgroup, names. They are the
/// same whether v1's list or v2's BPF programs hold them. Nothing if they cannot be read.
std::optional<DeviceRules> device_rules_of(std::string_view membership);

/// The same for the lines of a devices.list alone.
DeviceRules device_rules_in(const std::string& list);

/// What `after` allows and `before` did not, as in "c 10:229 rw".
Strings devices_opened(const DeviceRules& before, const DeviceRules& after);

} // namespace stackrig
