#pragma once

#include "layers/rule.hpp"

// What a container's limits and mounts' options promise of its processes. A value that is not
// understood gives a promise of no kind, which nothing can show to be kept.
namespace stackrig {

using Promises = std::vector<Promise>;

/// For "512m", and with `is_decimal` for Kubernetes's "512M" and "512Mi".
Promises memory_promises(const std::string& size, bool is_decimal = false);
/// For the most memory and swap together.
Promises swap_promises(const std::string& size);
Promises cpu_promises(const std::string& cpus);
/// For "nofile" or "RLIMIT_NOFILE", and its hard limit.
Promises rlimit_promises(const std::string& name, const std::string& hard);
Promises mount_promises(const std::string& point, const Strings& options);

/// The default profiles of containerd, CRI-O, Docker and Podman differ, and all refuse these
/// whatever capabilities the container has.
inline const Syscalls refused_by_every_engine{"kexec_file_load", "kexec_load", "swapoff", "swapon"};

/// What a container's file takes away of what every engine gives a container.
struct Lifted {
    /// The place of the field that makes it privileged, if it has one.
    std::string privileged_at = {};
    bool filter = false;
    bool profile = false;
    bool groups = false;
    CapabilitySet capabilities = 0;
    /// Those that it shares with the host, by their names in /proc/PID/ns.
    Strings namespaces = {};
    /// Patterns for the paths in /proc and /sys that are to have no guard.
    Strings paths = {};
    /// As in "c 1:3 rwm".
    Strings devices = {};
    /// Only the engine knows what a plug-in's name stands for.
    bool has_unknown_devices = false;

    /// /sys itself stays read-only.
    static inline const Strings every_path{"/proc/*", "/sys/*"};

    /// For a value of --device or of --device-cgroup-rule.
    void add_device(const std::string& value);
};

/// The rest of what every engine gives, each under its name.
std::map<std::string, Promise> default_promises(const Lifted& lifted);

} // namespace stackrig
