#pragma once

#include "search/denials.hpp"

namespace stackrig {

/// The directory that a program's file belongs to, by the conventions of the file system
/// hierarchy: /var/lib/redis for /var/lib/redis/temp-9.rdb. Nothing where programs share the file's
/// directory, as in /etc, /run and /usr/bin.
std::optional<std::string> own_directory_of(const std::string& path);

/// An AppArmor pattern that will still hold after an upgrade, and for other data: a program's own
/// directory whole, or else the path with `*` for its versions, PIDs and random names.
std::string general_pattern(const Access& access);

/// Whether `path` is one of `directories`, or lies under one.
bool lies_under(const std::string& path, const Strings& directories);

} // namespace stackrig
