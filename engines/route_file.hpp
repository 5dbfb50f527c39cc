#pragma once

#include "engines/engine.hpp"
#include "policies/document.hpp"

namespace stackrig {

/// How a kind of route is written in an engine file.
struct RouteFormat {
    /// The value of `kind`, and the route's name unless `read` or the file gives another.
    std::string kind;
    /// Beside those that every kind has.
    Strings keys;
    /// `engine` has all but its routes. Throws InputError.
    Route (*read)(const Node& table, const Engine& engine);
};

/// Reads one [[route]]. Throws InputError.
Route read_route(const Node& table, const Engine& engine);

std::string read_unit(const Node& node);
/// The `file` that a daemon reads.
fs::path read_config_path(const Node& table);

/// A kind's file defines NAME_route_format().
#define STACKRIG_ROUTE_KINDS(KIND)                                                                 \
    KIND(launch)                                                                                   \
    KIND(oci)                                                                                      \
    KIND(flags)                                                                                    \
    KIND(unit)                                                                                     \
    KIND(cgroup)                                                                                   \
    KIND(daemon_flags)                                                                             \
    KIND(daemon_json)                                                                              \
    KIND(pod)                                                                                      \
    KIND(kubelet)                                                                                  \
    KIND(containers_conf)

#define STACKRIG_DECLARE_FORMAT(name) RouteFormat name##_route_format();
STACKRIG_ROUTE_KINDS(STACKRIG_DECLARE_FORMAT)
#undef STACKRIG_DECLARE_FORMAT

} // namespace stackrig
