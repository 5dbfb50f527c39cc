// The host's sensitive paths, as lists of words. The probe tries to reach them, and the rig looks
// for them among a sandbox's mounts. This file includes nothing, since the probe has no libc.
#pragma once

namespace probe {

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

// Any part of these shows secrets, or a way to control the host. The probe does not try those that
// are spelt out here. Of `home_roots`, /run/user is left out: rootless engines mount parts of it in
// every container.
inline constexpr const char* secret_trees[] = {password_files,
                                               dev_directory,
                                               proc_directory,
                                               systemd_sockets,
                                               bus_sockets,
                                               docker_sockets,
                                               containerd_sockets,
                                               "/home /root",
                                               "/etc/kubernetes /etc/ssh /var/lib/kubelet/pki",
                                               "/run/crio/crio.sock /run/podman/podman.sock"};
// The host runs or obeys what is in these, so any part matters if it can be written.
inline constexpr const char* trusted_trees[] = {
    usr_directories, etc_directories,
    "/bin /boot /lib /opt /run/systemd/system /sbin /sys /var/spool/cron"};
// Every container has a part of one of these. The whole shows all the others.
inline constexpr const char* engine_stores =
    "/sys/fs/cgroup /var/lib/containerd /var/lib/containers /var/lib/docker /var/lib/kubelet/pods";

} // namespace probe
