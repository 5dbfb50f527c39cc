#pragma once

#include "results/audit.hpp"

namespace stackrig {

/// A row for each sandbox, host by host.
std::string audit_view(const Results& results);

/// What each sandbox lacks of the policy, and what could not be told.
std::string audit_policy_view(const Results& results);

/// With no sandbox's name.
std::string audit_change_text(const AuditChange& change);
std::string audit_changes_view(const std::vector<AuditChange>& changes);

} // namespace stackrig
