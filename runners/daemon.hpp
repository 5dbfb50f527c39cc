#pragma once

#include "runners/host_change.hpp"

namespace stackrig {

bool daemon_json_carries(LayerId layer);
bool containers_conf_carries(LayerId layer);

/// Each adds to `change` what puts the rules into the route's file, whose other keys stay.
/// Profiles go in `folder`. They throw InputError if the file is not one to be edited.
void edit_daemon_json(const Route& route, const std::vector<Rule>& rules, const fs::path& folder,
                      HostChange& change);
void edit_containers_conf(const Route& route, const std::vector<Rule>& rules,
                          const fs::path& folder, HostChange& change);

/// A daemon's config, or nothing if it has none. Throws InputError if it is read-only.
std::optional<std::string> read_editable(const fs::path& file);

} // namespace stackrig
