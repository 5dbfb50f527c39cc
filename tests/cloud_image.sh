#!/bin/sh
# Makes $1, a qcow2 image of the kind that users bring: Debian 13 with a boot loader, cloud-init,
# runc and a dynamic busybox, and nothing of the lab's. It does nothing if the file is there.
set -eu

[ ! -f "$1" ] || exit 0
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$work"' EXIT
tree=$work/tree

system=systemd,systemd-sysv,udev,dbus,kmod,iproute2,openssh-server,cloud-init,apparmor
boot=linux-image-cloud-amd64,tiny-initramfs,syslinux,syslinux-common,mtools,dosfstools,fdisk
unshare --mount --propagation private mmdebstrap --mode=root --variant=apt --architectures=amd64 \
    --include="$system,$boot,runc,busybox" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    trixie "$tree"

# The disk has a FAT partition at 1 MiB, which can be filled without a mount, and the root at 64.
unshare --mount-proc="$tree/proc" chroot "$tree" sh -eu <<'SCRIPT'
echo '/dev/vda2 / ext4 defaults 0 0' >/etc/fstab
echo 'system_info: {network: {renderers: [networkd]}}' >/etc/cloud/cloud.cfg.d/network.cfg
systemctl enable systemd-networkd.service
rm /etc/ssh/ssh_host_*
: >/etc/machine-id

cd /boot
mktirfs -o initrd -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls /usr/lib/modules)"
cp vmlinuz-* kernel
echo 'DEFAULT kernel initrd=initrd root=/dev/vda2 rw console=ttyS0' >syslinux.cfg
mkfs.vfat -C boot.fat 64512
mcopy -i boot.fat kernel initrd syslinux.cfg ::
syslinux --install boot.fat
cp /usr/lib/syslinux/mbr/mbr.bin disk
truncate -s 2G disk
printf '%s\n' '1MiB,63MiB,e,*' '64MiB,,L' | sfdisk --quiet disk
dd if=boot.fat of=disk bs=1M seek=1 conv=notrunc status=none
rm boot.fat
SCRIPT
mv "$tree/boot/disk" "$work/disk"
mke2fs -q -t ext4 -d "$tree" -E offset=$((64 << 20)) "$work/disk" 1984M
qemu-img convert -f raw -O qcow2 "$work/disk" "$1.draft"
mv "$1.draft" "$1"
