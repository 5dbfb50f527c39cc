#pragma once

#include "engines/engine.hpp"
#include "policies/document.hpp"

namespace stackrig {

// Each reads one table of an engine file, and throws InputError.

/// [process], or each [[process]].
void read_processes(const Node& tables, Engine& engine);
AuditHints read_audit(const Node& table);
LabNeeds read_lab(const Node& table);

/// Empty if the table lacks the key.
Strings strings_at(const Node& table, std::string_view key);

} // namespace stackrig
