#pragma once

#include "engines/route.hpp"

namespace stackrig {

/// Adds to `change` an edit that merges the route's own `edit`, which is JSON, into its
/// daemon.json, and sets the keys for the rules. Throws InputError if the file is not one to be
/// edited.
void edit_daemon_json(const Route& route, std::vector<Rule> rules, const HostView& host,
                      HostChange& change);

} // namespace stackrig
