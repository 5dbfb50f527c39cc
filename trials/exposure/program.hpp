#pragma once

#include "engines/workload.hpp"
#include "evidence/probe_answers.hpp"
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

void write_probe(const fs::path& file);

/// Puts the probe into a root that the rig has made, and returns its path.
fs::path install_probe(const fs::path& root);

/// A workload that runs the probe from such a root.
Workload installed_probe(const Strings& arguments);

/// One that brings the probe along, for any other sandbox. It unpacks it to a temporary file with
/// `id` in its name, and removes that.
Workload carried_probe(const Strings& arguments, const std::string& id);

/// A sandbox may share the host's temporary directories, and be killed before it has tidied up.
void remove_carried_probe(const std::string& id);

/// The name of the call that failed, or nothing.
std::string failed_call(const Observation& seen);

/// Takes the probe's lines out of all that a sandbox has printed. `paths` are those that it was
/// given.
Observations parse_observations(std::string_view output, const Strings& paths);

/// A VMM's filters refuse the calls with which the probe finds and opens files, and may allow
/// others that do the same. They cannot see a path, and can open nothing. So this settles such
/// answers from those of a stand-in that has no filters, and from the calls that the thread may
/// make.
void complete_behind_filters(Observations& filtered, const Observations& unfiltered,
                             const RefusedCalls& refused);

/// Leaves an identifier open only if its value is the host's, in any of `hosts`, and drops its
/// digest. One that changes by the moment is the host's if the kernel is.
void hold_against_host(Observations& seen, const std::vector<Observations>& hosts,
                       bool on_hosts_kernel);

} // namespace stackrig
