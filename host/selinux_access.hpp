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

// A new file takes the label of its directory, which whoever gets the file may not be allowed to
// open. These do nothing without SELinux, or where the file system keeps no labels.

void label_like(const fs::path& file, const fs::path& model);
/// For a file that systemd opens itself.
void label_for_systemd(const fs::path& file);
/// For an empty directory that is to be the root of a sandbox in the host's container domain.
void label_for_containers(const fs::path& directory);

/// The label for a container's files in the text of a policy's `lxc_contexts`, or an empty string.
std::string container_file_label(const std::string& contexts);

} // namespace stackrig
