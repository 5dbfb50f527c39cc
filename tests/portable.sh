#!/bin/sh
# Checks that the program $1 asks for nothing that a stock Ubuntu 22.04 or RHEL 9 lacks.
set -eu
export LC_ALL=C

# Both have systemd, which brings all of these.
libraries='ld-linux-x86-64.so.2 libc.so.6 libm.so.6 libcap-ng.so.0 libseccomp.so.2 libsystemd.so.0
libz.so.1'
# The newest symbol version of each family that both have.
newest='GLIBC_2.34 LIBSYSTEMD_249 ZLIB_1.2.9'

needed=$(readelf --wide --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]$/\1/p')
versions=$(readelf --wide --version-info "$1" | sed -n 's/.*Name: \([^ ]*\) *Flags.*/\1/p')
if [ -z "$needed" ] || [ -z "$versions" ]; then
    echo "readelf shows no libraries or no symbol versions in $1" >&2
    exit 1
fi

is_old_enough() {
    for limit in $newest; do
        [ "${1%_*}" = "${limit%_*}" ] || continue
        printf '%s\n' "$1" "$limit" | sort --version-sort --check=quiet && return
    done
    return 1
}

status=0
for library in $needed; do
    if ! echo "$libraries" | grep -qwF "$library"; then
        echo "it needs $library; link that in, or load it on first use (host/library.hpp)" >&2
        status=1
    fi
done
for version in $versions; do
    if ! is_old_enough "$version"; then
        symbols=$(readelf --wide --dyn-syms "$1" | sed -n "s/.* \([^ ]*\)@$version .*/\1/p" | xargs)
        echo "it needs $version (${symbols:-for no symbol, so see the linker flags});" \
            "avoid that, or replace it in host/old_glibc.cpp and cmake/portable.cmake" >&2
        status=1
    fi
done
exit $status
