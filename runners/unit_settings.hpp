#pragma once

#include "host/bus.hpp"
#include "layers/rule.hpp"

namespace stackrig {

/// Why this host's systemd has no setting for the rule.
std::optional<std::string> unit_cannot_express(const Rule& rule);

/// The rule as properties of a transient unit.
std::vector<Property> unit_properties(const Rule& rule);

/// The rules as a drop-in for a service or a scope.
std::string drop_in_text(const std::string& unit, const std::vector<Rule>& rules);

} // namespace stackrig
