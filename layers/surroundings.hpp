#pragma once

#include "host/device_rules.hpp"
#include "host/mounts.hpp"

#include <cstdint>
#include <map>

namespace stackrig {

/// What a process can reach beside its own privileges, and how much it may use.
struct Surroundings {
    static constexpr std::int64_t unlimited = -1;

    /// Its mounts, and then its descriptors that lead beyond them.
    std::vector<MountView> mounts;
    /// The host's namespaces that it has left, and still holds a descriptor or a socket of.
    Strings held_namespaces;
    /// What it holds open across an exec, and what not every user could open: the host's files, and
    /// sockets, as "socket:PACKET".
    Strings descriptors;
    /// Its rlimits, as "RLIMIT_AS" and "RLIMIT_AS soft", its cgroup's limits, as "memory.max", and
    /// those of its own file systems, as "/tmp:size".
    std::map<std::string, std::int64_t> limits;
    /// Missing if they could not be read.
    std::optional<DeviceRules> devices;

    bool operator==(const Surroundings&) const = default;
};

/// What one list of mounts lets a process do that an earlier one did not.
struct MountLosses {
    /// The host's paths that were out of reach.
    Strings reached = {};
    /// The paths that were read-only or covered.
    Strings unguarded = {};
    /// As "/tmp:noexec".
    Strings options = {};
};

MountLosses mount_losses(const std::vector<MountView>& before, const std::vector<MountView>& after);

} // namespace stackrig
