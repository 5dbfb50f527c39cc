#pragma once

#include "search/usage.hpp"

namespace stackrig {

/// Allows what every program needs, and logs the rest.
AppArmorRule complaining_profile(const std::string& name);

/// Allows what the engine has used, in abstractions and patterns, with a reason on each line.
AppArmorRule general_profile(const std::string& name, const Usage::Files& files);

/// The directory that a program's file belongs to, by the conventions of the file system
/// hierarchy: /var/lib/redis for /var/lib/redis/temp-9.rdb. Nothing where programs share the file's
/// directory, as in /etc, /run and /usr/bin.
std::optional<std::string> own_directory_of(const std::string& path);

/// An AppArmor pattern that will still hold after an upgrade, and for other data: a program's own
/// directory whole, or else the path with `*` for its versions, PIDs and random names.
std::string general_pattern(const Access& access);

/// Whether `path` is one of `directories`, or lies under one.
bool lies_under(const std::string& path, const Strings& directories);

// Each gives the module `name`, whose one domain is that name with _t.

/// It refuses nothing, and logs all that it would.
SELinuxRule permissive_domain(const std::string& name);

/// It allows each of `denials`, with the permissions that do the same job.
SELinuxRule learned_domain(const std::string& name, const Needs& denials);

} // namespace stackrig
