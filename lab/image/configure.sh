#!/bin/sh
# Turns a fresh Debian tree into the lab's guest. It runs inside that tree.
set -eu

# This package's script disables some modules by name, and fails on one that it no longer ships.
# The lab chooses its own modules below.
apt-get download -qq selinux-policy-default
dpkg --unpack selinux-policy-default_*.deb
rm selinux-policy-default_*.deb
sed -i 's/ [$]to_disable ||/ ||/' /var/lib/dpkg/info/selinux-policy-default.postinst
dpkg --configure selinux-policy-default

echo stackrig-lab >/etc/hostname
echo '127.0.0.1 localhost stackrig-lab' >/etc/hosts
echo '/dev/vda / ext4 rw,noatime 0 0' >/etc/fstab
: >/etc/resolv.conf
systemd-machine-id-setup

install -D -m 600 /lab-key.pub /root/.ssh/authorized_keys
install -m 600 /lab-host-key /etc/ssh/ssh_host_ed25519_key
rm /etc/ssh/ssh_host_ed25519_key.pub
printf '%s\n' 'UseDNS no' 'PrintMotd no' 'PrintLastLog no' >/etc/ssh/sshd_config.d/lab.conf
sed -i '/pam_motd\|pam_mail/d' /etc/pam.d/sshd

# QEMU's user network always hands out this address. There is no gateway.
# systemd-networkd does not start under Debian's SELinux policy.
cat >/etc/systemd/system/lab-network.service <<'UNIT'
[Unit]
Requires=sys-subsystem-net-devices-eth0.device
After=sys-subsystem-net-devices-eth0.device
Before=ssh.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'ip address add 10.0.2.15/24 dev eth0 && ip link set eth0 up'
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable lab-network.service

# On QEMU 7.2's emulated CPUs, a kernel can panic as it patches its own code. It does that when the
# first perf event opens and the last one closes, and for a tracepoint's first two users. The probe
# opens such an event, and the rig uses tracepoints, so idle users of each are always there.
cat >/usr/local/sbin/hold-kernel-code <<'PERL'
#!/usr/bin/perl
sub put { open my $file, '>', $_[0] or die "$_[0]: $!"; print $file $_[1]; }
for my $name ('first', 'second') {
    my $tracer = "/sys/kernel/tracing/instances/$name";
    mkdir $tracer;
    put "$tracer/tracing_on", 0;
    put "$tracer/buffer_size_kb", 1;
    put "$tracer/events/$_/enable", 1 for qw(syscalls/sys_enter_acct syscalls/sys_exit_acct
        sched/sched_process_fork sched/sched_process_exec sched/sched_process_exit);
}
my $task_clock = pack 'L2 Q5 x16', 1, 64, 1, 0, 0, 0, 1;
syscall(298, $task_clock, 0, -1, -1, 0) >= 0 or die "perf_event_open: $!";
sleep;
PERL
chmod 755 /usr/local/sbin/hold-kernel-code
cat >/etc/systemd/system/hold-kernel-code.service <<'UNIT'
[Unit]
ConditionVirtualization=!kvm
After=sys-kernel-tracing.mount
[Service]
ExecStart=/usr/local/sbin/hold-kernel-code
[Install]
WantedBy=multi-user.target
UNIT
systemctl enable hold-kernel-code.service

# Timers and consoles only take time from the trials.
systemctl mask systemd-network-generator.service getty.target apt-daily.timer \
    apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
    fstrim.timer logrotate.timer systemd-tmpfiles-clean.timer selinux-autorelabel-mark.service ldconfig.service \
    podman-auto-update.timer podman-auto-update.service podman-restart.service \
    podman-clean-transient.service podman.service podman.socket
rm -f /.autorelabel

# Under Docker's "--network none", runsc starts only if it is told the same.
mkdir -p /etc/docker
cat >/etc/docker/daemon.json <<'JSON'
{
    "runtimes": {"runsc": {"path": "/usr/bin/runsc", "runtimeArgs": ["--network=none"]}}
}
JSON

# Loading an SELinux module relinks the whole policy, which takes minutes under emulation with
# Debian's 300 modules. Those for software that the guest lacks go; the rest stay as shipped.
keep='base clock container getty hostname iptables lvm netutils ssh staff unconfined unprivuser xdg'
for module in /var/lib/selinux/default/active/modules/100/*; do
    echo "$keep" | grep -qw "${module##*/}" || rm -r "$module"
done
rm -f /var/lib/selinux/default/active/modules/disabled/*
# The base module names one user of the desktop's module.
echo '(user xdm)(userrole xdm object_r)(userlevel xdm (s0))(userrange xdm ((s0) (s0)))' >/lab.cil
printf '%s\n' 'bzip-blocksize=0' 'remove-hll=true' 'optimize-policy=false' >>/etc/selinux/semanage.conf
# Docker and containerd run in this domain, under which runsc cannot start.
echo '(typepermissive initrc_t)' >>/lab.cil
semodule --noreload --store default --install /lab.cil

# The stock domain for runc and crun breaks them under Docker and Podman, with no layer added.
sed -i 's/container_engine_exec_t/bin_t/' /etc/selinux/default/contexts/files/file_contexts
rm -f /etc/selinux/default/contexts/files/file_contexts.bin

mktirfs -o /boot/lab-initrd -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls /usr/lib/modules)"
rm -f /etc/apt/apt.conf.d/99mmdebstrap
rm /lab.cil /lab-key.pub /lab-host-key /configure.sh
