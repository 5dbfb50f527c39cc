#pragma once

#include "host/expected.hpp"
#include "host/fd.hpp"

#include <sys/types.h>

namespace stackrig {

/// Whether the kernel says that it would refuse the context this permission on the file.
bool selinux_refuses(const std::string& context, const char* permission, const fs::path& file);

/// Why the loaded policy has no way from the launcher's domain into `context` by this program.
/// The kernel reports that as a refused exec, though the domain never got to refuse anything.
Expected<> check_selinux_transition(pid_t launcher, const std::string& context,
                                    const fs::path& program);

} // namespace stackrig
