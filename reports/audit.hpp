#pragma once

#include "results/changes.hpp"

namespace stackrig {

/// A row for each sandbox, host by host.
std::string audit_view(const Results& results);

/// What each sandbox lacks of the policy, and what could not be told.
std::string audit_policy_view(const Results& results);

/// The last line of an audit that judges.
std::string audit_verdict_text(const Results& results);

std::string audit_changes_view(const Changes& changes);

} // namespace stackrig
