#pragma once

#include "engines/workload.hpp"
#include "host/command.hpp"

namespace stackrig {

/// Room for all that it prints, beside a guest's boot messages.
inline constexpr std::size_t probe_output_bytes = std::size_t{256} * 1024;

/// Whether the rig has a probe that runs on this host.
Expected<> can_probe();

/// The probe as a command on the host. It is in memory that no one can write to, since a stand-in
/// shows its program to the sandbox that it enters.
Command probe_command(const Strings& arguments);

/// The arguments that let the probe tell the host's objects from a sandbox's own, and have it look
/// at `paths`.
Strings probe_arguments(const Strings& paths);

/// Puts the probe into a root that the rig has made, and returns its path.
fs::path install_probe(const fs::path& root);

/// A workload that runs the probe from such a root.
Workload installed_probe(const Strings& arguments);

/// One that brings the probe along, for any other sandbox. It unpacks it to a temporary file with
/// `id` in its name, and removes that.
Workload carried_probe(const Strings& arguments, const std::string& id);

/// A sandbox may share the host's temporary directories, and be killed before it has tidied up.
void remove_carried_probe(const std::string& id);

} // namespace stackrig
