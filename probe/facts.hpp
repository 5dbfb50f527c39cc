// Telling the host's kernel and files from a sandbox's own. `--facts`, run on the host, prints the
// arguments that a run in a sandbox needs for it.
#pragma once

#include "probe/files.hpp"

namespace probe {

// The paths whose identities are facts, as lists of words.
inline constexpr const char* password_files = "/etc/shadow /etc/shadow- /etc/gshadow";
inline constexpr const char* usr_directories = "/usr /usr/bin /usr/lib /usr/local /usr/local/bin";
inline constexpr const char* etc_directories = "/etc /etc/systemd/system /etc/cron.d";
inline constexpr const char* home_roots = "/home /root /run/user";
inline constexpr const char* tmp_directories = "/tmp /var/tmp";
inline constexpr const char* dev_directory = "/dev";
inline constexpr const char* proc_directory = "/proc";
inline constexpr const char* module_directory = "/usr/lib/modules";
inline constexpr const char* net_namespace = "/proc/self/ns/net";
inline constexpr const char* uts_namespace = "/proc/self/ns/uts";
inline constexpr const char* mnt_namespace = "/proc/self/ns/mnt";
inline constexpr const char* pid_namespace = "/proc/self/ns/pid";
inline constexpr const char* systemd_sockets = "/run/systemd/private";
inline constexpr const char* bus_sockets = "/run/dbus/system_bus_socket";
inline constexpr const char* docker_sockets = "/run/docker.sock /var/run/docker.sock";
inline constexpr const char* containerd_sockets =
    "/run/containerd/containerd.sock /run/docker/containerd/containerd.sock";

enum class Owner : unsigned char {
    unknown, // No facts were given.
    sandbox,
    host,
    relayed, // The host's file as a file server or an overlay shows it, or an exact copy.
};

Owner kernel_owner();
Owner owner_of(const Status& status);
// Turns an open answer into one about the host.
Outcome on_host(Outcome outcome, Owner owner);

// The drivers that the kernel would load on first use.
enum class Driver : unsigned char {
    kvm,
    fuse,
    tun,
    local,
    inet6,
    packet,
    key,
    rds,
    can,
    tipc,
    bluetooth,
    rxrpc,
    alg,
    vsock,
    kcm,
    xdp,
    built_in,
};

// Ends the probe as unknown if using the driver could load a module into the host's kernel.
void require_driver(Driver driver);

void print_facts();

} // namespace probe
