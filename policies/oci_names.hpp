#pragma once

#include "host/text.hpp"

#include <cstdint>
#include <linux/seccomp.h>

namespace stackrig {

/// The actions of a seccomp profile, without their errno. Of two names for one, the first is ours.
inline const std::vector<std::pair<std::string, std::uint32_t>> oci_actions{
    {"SCMP_ACT_ALLOW", SECCOMP_RET_ALLOW},
    {"SCMP_ACT_ERRNO", SECCOMP_RET_ERRNO},
    {"SCMP_ACT_KILL_PROCESS", SECCOMP_RET_KILL_PROCESS},
    {"SCMP_ACT_KILL_THREAD", SECCOMP_RET_KILL_THREAD},
    {"SCMP_ACT_KILL", SECCOMP_RET_KILL_THREAD},
    {"SCMP_ACT_TRAP", SECCOMP_RET_TRAP},
    {"SCMP_ACT_TRACE", SECCOMP_RET_TRACE},
    {"SCMP_ACT_LOG", SECCOMP_RET_LOG},
    {"SCMP_ACT_NOTIFY", SECCOMP_RET_USER_NOTIF}};

struct ArchitectureNames {
    /// libseccomp's, as `architectures` and `archMap` have it.
    std::string seccomp;
    /// Go's, as `includes` and `excludes` have it.
    std::string go;
};

/// For one of libseccomp's tokens. Both are empty if the rig does not know it.
ArchitectureNames names_of_architecture(std::uint32_t token);

} // namespace stackrig
