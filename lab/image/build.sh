#!/bin/sh
# Builds the lab's disk, kernel and initrd into the folder $1, from the Debian suite $2.
# That folder holds configure.sh, the keys and host-apt.conf.
set -eu

out=$1
suite=$2
tree=$out/tree

system=systemd,systemd-sysv,udev,mount,dbus,kmod,procps,iproute2,openssh-server,less,strace,jq
kernel=linux-image-cloud-amd64,tiny-initramfs
lsms=apparmor,policycoreutils,selinux-utils
libraries=libseccomp2,libapparmor1,libselinux1,libcap-ng0,libsystemd0
engines=busybox-static,runc,crun,runsc,bubblewrap,docker.io,podman,uidmap,iptables
[ "$suite" = bookworm ] || engines=$engines,docker-cli,docker-compose
services=nginx,curl,logrotate
microvms=qemu-system-x86,e2fsprogs,xz-utils,lz4,zstd

explain_failure() {
    if grep -qE 'NO_PUBKEY|Missing key|is not signed' "$out/build.log"; then
        echo "Error: this host lacks the keys that sign $suite. Install a newer" \
            "debian-archive-keyring, such as the .deb of Debian's current release."
    else
        echo "It needs a Debian mirror and 3 GiB of disk."
    fi
    exit 1
}

# The private mount namespace keeps the chroot's /proc and /dev off the host, even after a crash.
# shellcheck disable=SC2016 # mmdebstrap expands $1 in its hooks.
unshare --mount --propagation private mmdebstrap --mode=root --variant=apt --architectures=amd64 \
    --include="$system,$kernel,$lsms,$libraries,$engines,$services,$microvms" \
    --aptopt="$out/host-apt.conf" \
    --dpkgopt='force-unsafe-io' \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --customize-hook="upload '$out/key.pub' /lab-key.pub" \
    --customize-hook="upload '$out/host-key' /lab-host-key" \
    --customize-hook="upload '$out/configure.sh' /configure.sh" \
    --customize-hook='chroot "$1" sh /configure.sh' \
    "$suite" "$tree" || explain_failure

# Labels go on last, so that nothing is written after them. mke2fs -d keeps them.
# Debian 12's setfiles reaches each file through /proc.
unshare --mount-proc="$tree/proc" chroot "$tree" sh -euc 'cd /etc/selinux/default
    setfiles -m -F -e /proc -c policy/policy.* contexts/files/file_contexts /'

cp "$tree"/boot/vmlinuz-* "$out/kernel"
cp "$tree/boot/lab-initrd" "$out/initrd"
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$tree" "$out/disk.raw" 12G
rm -rf --one-file-system "$tree"
