#pragma once

#include "layers/syscalls.hpp"

namespace stackrig {

// Since Linux 5.1, a new syscall has the same number on every architecture, apart from an offset
// such as x32's. That lets the rig filter the calls that the host's libseccomp is too old to name.

/// One of those calls that every libseccomp 2.5 can name.
inline constexpr const char* reference_call = "pidfd_open";

/// The names of the calls that some libseccomp 2.5 lacks, by their numbers on an architecture.
std::map<int, std::string> newer_calls(std::uint32_t arch);
/// The numbers that libseccomp cannot name there: some of those above, and those of future calls.
std::vector<int> unnamed_numbers(std::uint32_t arch);

/// The kernel's own probes make these calls, so it asks no filter about them.
inline bool passes_every_filter(const std::string& name) {
    return name == "uretprobe" || name == "uprobe";
}

/// Whether a program's libseccomp may be too old to name the call.
bool is_newer_call(const std::string& name);

/// The newer calls that this kernel does not have, or lets past every filter. A filter that misses
/// them leaves nothing more open.
const CallSet& absent_calls();
/// Those of these native calls that this kernel was built without. Each must be harmless if it is
/// made without privileges, with -1 for every argument.
Strings left_out_of_kernel(const Strings& calls);
/// The native calls that this kernel has, and that neither the rig nor its libseccomp can name.
const std::vector<Call>& nameless_calls();

} // namespace stackrig
