#pragma once

#include "host/text.hpp"

#include <map>

namespace stackrig {

/// A unit's properties as they are now, in the words of `systemctl show`.
class UnitProperties {
public:
    /// Throws Error if systemd does not answer.
    static UnitProperties of(const std::string& unit);
    explicit UnitProperties(std::string_view shown = {});

    /// Empty if it is not set. The values of one that is shown on several lines are joined.
    [[nodiscard]] std::string operator[](const std::string& name) const;

private:
    std::map<std::string, Strings> values_;
};

} // namespace stackrig
