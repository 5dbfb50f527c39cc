#pragma once

#include "layers/rule.hpp"

// What a container's limits and mounts' options promise of its processes. A value that is not
// understood gives a promise of no kind, which nothing can show to be kept.
namespace stackrig {

using Promises = std::vector<Promise>;

/// For "512m", and with `is_decimal` for Kubernetes's "512M" and "512Mi".
Promises memory_promises(const std::string& size, bool is_decimal = false);
Promises cpu_promises(const std::string& cpus);
/// For "nofile" or "RLIMIT_NOFILE", and its hard limit.
Promises rlimit_promises(const std::string& name, const std::string& hard);
Promises mount_promises(const std::string& point, const Strings& options);

} // namespace stackrig
