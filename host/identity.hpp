#pragma once

#include <string>

namespace stackrig {

std::string host_name();
std::string kernel_release();
std::string operating_system();
/// "apparmor", "selinux" or "none".
std::string active_lsm();
/// Whether this is the lab's throwaway guest, where nothing belongs to anyone.
bool in_lab();

/// Whether this host can run a VM with the CPU's help.
bool has_kvm();

/// Throws Error unless the rig runs as root. `what` needs it.
void require_root(const std::string& what);

} // namespace stackrig
