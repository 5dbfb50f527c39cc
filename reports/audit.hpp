#pragma once

#include "results/audit.hpp"

namespace stackrig {

/// A row for each sandbox, host by host.
std::string audit_view(const Results& results);

/// What each sandbox lacks of the policy, and what could not be told.
std::string audit_policy_view(const Results& results);

/// Puts the changes into the results: the regressions, and the rest of the expectation. If
/// `strict`, a sandbox that has gone counts as one that could not be compared.
void note_audit_changes(Results& results, const Results& expected,
                        const std::vector<AuditChange>& changes, bool strict);

/// The last line of an audit that judges.
std::string audit_verdict_text(const Results& results);

/// With no sandbox's name.
std::string audit_change_text(const AuditChange& change);
std::string audit_changes_view(const std::vector<AuditChange>& changes);

} // namespace stackrig
