#!/bin/sh
# Checks that ./dev stops early on a system that has no package of toml++, as Ubuntu 22.04 has none.
# $1 is the directory of its headers, which this hides in a mount namespace.
set -eu

if [ $# = 1 ]; then
    exec unshare --mount --propagation private "$0" "$1" hidden
fi
source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mount -t tmpfs none "$1"
mkdir "$scratch/tree" "$scratch/bin"
for entry in "$source"/*; do
    [ "${entry##*/}" = build ] || ln -s "$entry" "$scratch/tree"
done

# This apt lacks toml++, and has bubblewrap still to install.
fake() {
    printf '#!/bin/sh\n%s\n' "$2" >"$scratch/bin/$1"
    chmod +x "$scratch/bin/$1"
}
fake dpkg-query 'case $* in *tomlplusplus* | *bubblewrap*) exit 1 ;; esac; echo install ok installed'
fake apt-cache 'case $* in *tomlplusplus*) ;; *) echo "Candidate: 1" ;; esac'
fake apt-get 'echo "apt-get $*" >&2'

fail() {
    cat "$scratch/said"
    echo "./dev run $1" >&2
    exit 1
}
PATH=$scratch/bin:$PATH "$scratch/tree/dev" run >"$scratch/said" 2>&1 && fail 'succeeded'
for words in 'libtomlplusplus-dev, for <toml++/toml.h>' /usr/local/include './dev package'; do
    tr -s ' \n' ' ' <"$scratch/said" | grep -qF "$words" || fail "did not say '$words'"
done
if grep -qE 'apt-get install|Building CXX' "$scratch/said"; then
    fail 'installed or compiled something first'
fi
