#pragma once

#include "policies/policy_file.hpp"

namespace stackrig {

// Each reads a file that an operator has already, and throws InputError.

/// A unit and its drop-ins, in the order in which systemd would read them.
PolicyFile parse_unit_files(const std::vector<Source>& sources);
/// Docker's and Podman's form, or the OCI's.
PolicyFile parse_seccomp_profile(const Source& source);
PolicyFile parse_daemon_json(const Source& source);
/// These give a policy for each profile or domain.
PolicyFile parse_apparmor_file(const Source& source);
PolicyFile parse_cil_module(const Source& source);

/// The unit that a file is for, by its name or its folder's. Empty if they do not say.
std::string unit_of(const fs::path& file);

/// The text without a BOM, and with plain line ends. It refuses what is too large, or no text.
std::string plain_text(const Source& source);

/// A file that has more faults of one kind is reported by the first of them.
inline constexpr std::size_t most_named = 100;

/// Keeps a check from passing a file that means to refuse a call by a name that no call has.
OtherSetting unknown_refusal(const std::string& name, const std::string& place);

/// Adds a warning that names those of `calls` that this host cannot filter.
void warn_of_foreign_calls(const Syscalls& calls, const fs::path& file, Strings& warnings);

} // namespace stackrig
