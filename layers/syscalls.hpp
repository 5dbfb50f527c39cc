#pragma once

#include "host/error.hpp"
#include "layers/rule.hpp"

#include <bitset>
#include <map>

namespace stackrig {

/// One way into the kernel. A syscall has one for each architecture that this host runs.
struct Call {
    std::string name;
    /// As a filter sees them.
    std::uint32_t audit_arch;
    int number;
    bool native;
};

/// libseccomp's tokens for the architectures that this host runs, the native one first.
const std::vector<std::uint32_t>& host_architectures();
/// What a filter sees as the architecture, for one of those tokens.
std::uint32_t audit_arch_of(std::uint32_t token);
const std::vector<Call>& host_calls();

/// One bit for each of host_calls().
using CallSet = std::bitset<2048>;

CallSet forbidden_by(const SeccompRule& rule);
/// The native calls of a set.
Strings names_in(const CallSet& calls);

/// Groups by their names, with the @, each expanded in full.
using SyscallGroups = std::map<std::string, Syscalls>;

/// The groups of the rig's own policy files, which are the same on every host.
const SyscallGroups& syscall_groups();
/// The groups in what `systemd-analyze syscall-filter` prints.
Expected<SyscallGroups> parse_systemd_groups(std::string_view listing);
/// The groups of this host's systemd, whether or not it runs.
const Expected<SyscallGroups>& systemd_groups();
/// The groups of a unit file: systemd's, and the rig's own for any that it does not have. So a host
/// with an older systemd, or with none, can read a file that another host is going to try.
const SyscallGroups& unit_groups();

/// Whether it is spelt as syscalls are, so that a later kernel could have it.
bool could_name_a_syscall(const std::string& name);
/// Whether any architecture has this syscall.
bool is_syscall(const std::string& name);
/// The one syscall, or a group's. Nothing if there is no such name.
std::optional<Syscalls> syscalls_named(const std::string& name,
                                       const SyscallGroups& groups = syscall_groups());
/// A message for a name that is neither.
std::string unknown_syscall(const std::string& name);
/// Whether an architecture of this host's has the call.
bool is_host_call(const std::string& name);
/// Whether libseccomp can name the call, on any architecture.
bool libseccomp_knows(const std::string& name);
/// Those of `calls` that are worth handing to another program, whose libseccomp may be newer.
Strings on_this_host(const Syscalls& calls);

} // namespace stackrig
