#!/bin/sh
# download.sh FOLDER DISTRIBUTION SUITE PACKAGE...
# Fetches the packages, and what they need, into FOLDER/software. FOLDER/status is dpkg's list of
# what the guest has. apt gets a root of its own, and neither unpacks nor runs anything.
set -eu

out=$1
distribution=$2
suite=$3
shift 3

# The guest named these, and it is not trusted.
case $distribution$suite in *[!a-z]*) distribution=unknown ;; esac
keyring=/usr/share/keyrings/$distribution-archive-keyring.gpg
source="deb [signed-by=$keyring]"
case $distribution/$suite in
debian/sid)
    sources="$source http://deb.debian.org/debian sid main"
    ;;
debian/*)
    sources="$source http://deb.debian.org/debian $suite main
$source http://deb.debian.org/debian $suite-updates main
$source http://deb.debian.org/debian-security $suite-security main"
    ;;
ubuntu/*)
    sources="$source http://archive.ubuntu.com/ubuntu $suite main universe
$source http://archive.ubuntu.com/ubuntu $suite-updates main universe"
    ;;
*)
    echo "Error: only the archives of Debian and Ubuntu are known"
    exit 1
    ;;
esac
if [ ! -f "$keyring" ]; then
    echo "Error: this host has no $keyring; install $distribution-archive-keyring"
    exit 1
fi

root=$out/apt
mkdir -p "$root/etc/apt/apt.conf.d" "$root/etc/apt/preferences.d" "$root/var/lib/dpkg" \
    "$root/var/lib/apt/lists/partial" "$root/var/cache/apt/archives/partial"
echo "$sources" >"$root/etc/apt/sources.list"
mv "$out/status" "$root/var/lib/dpkg/status"
cat "$out/host-apt.conf" - >"$root/apt.conf" <<CONF
Dir "$root";
Dir::State::status "$root/var/lib/dpkg/status";
APT::Architecture "amd64";
APT::Architectures "amd64";
APT::Sandbox::User "root";
APT::Cmd::Pattern-Only "true";
Acquire::Languages "none";
CONF
export APT_CONFIG="$root/apt.conf"
apt-get update -qq --error-on=any
apt-get install -q --yes --download-only --allow-downgrades -- "$@"
find "$root/var/cache/apt/archives" -maxdepth 1 -name '*.deb' -exec mv -t "$out/software" {} +
rm -r "$root"
