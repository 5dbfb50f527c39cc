#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

#include <string>
#include <sys/types.h>

namespace stackrig {

std::string host_name();
std::string kernel_release();
std::string operating_system();
/// "apparmor", "selinux" or "none".
std::string active_lsm();
/// Whether this is the lab's throwaway guest, where nothing belongs to anyone.
bool in_lab();

/// The lab, the probe and the guests' kernels exist for x86-64 alone.
#ifdef __x86_64__
inline constexpr bool is_x86_64 = true;
#else
inline constexpr bool is_x86_64 = false;
#endif

/// The way round something that this host lacks, to end a message with.
std::string use_lab(bool has_lab = is_x86_64);

/// How many cores this process may run on.
std::size_t usable_cores();

/// Whether this host can run a VM with the CPU's help.
bool has_kvm();

/// Throws Error unless the rig runs as root. `what` needs it.
void require_root(const std::string& what);

/// A user of this host.
struct Account {
    std::string name;
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;
    fs::path home;

    [[nodiscard]] fs::path runtime_directory() const {
        return fs::path("/run/user") / std::to_string(uid);
    }
};

/// By its name, or else by its number.
std::optional<Account> find_account(const std::string& name);

} // namespace stackrig
