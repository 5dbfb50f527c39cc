#pragma once

#include "engines/route.hpp"
#include "host/bus.hpp"
#include "host/error.hpp"

namespace stackrig {

/// Starts each drop-in that is to be deployed, which tells it from an operator's own.
inline constexpr std::string_view drop_in_mark = "# Written by stackrig.";

/// Why a later systemd has a setting for the rule, and this host's has none.
Expected<> systemd_is_new_enough(const Rule& rule);
/// Why this host's systemd has no setting for the rule.
Expected<> unit_can_express(const Rule& rule);
/// A policy that was written for systemd needs no translation.
Expected<> unit_can_express(const Policy& policy);

/// The rule as properties of a transient unit.
std::vector<Property> unit_properties(const Rule& rule);

/// What a unit gets of some placements: rules to translate, and the operator's own lines.
struct UnitPart {
    std::vector<Rule> rules;
    Strings lines = {};

    void add(const Placement& placement);
};

/// The part as a drop-in for a service or a scope.
std::string drop_in_text(const std::string& unit, const UnitPart& part);

/// The placements as a drop-in for a person to review, with a comment on each line.
std::string commented_drop_in(const std::string& unit, const Stack& placed);

} // namespace stackrig
