#!/bin/sh
# Runs a command with a state directory and a cache of its own, so that it can run beside others.
set -eu

own=$(mktemp -d /var/tmp/rig-case-XXXXXXXX)
export STACKRIG_STATE_DIR="$own/state" STACKRIG_CACHE_DIR="$own/cache"
# A sandbox whose root is not the host's must reach its files.
chmod 755 "$own"
mkdir -m 755 "$STACKRIG_STATE_DIR"

# With a trap, the shell outlives an interrupted command and can tidy up after it.
trap : INT TERM HUP
status=0
"$@" || status=$?

# No later run will come across this journal, so what is left in it must fail this one.
left=$(find "$STACKRIG_STATE_DIR" -mindepth 1 -maxdepth 2 ! -name journal)
if [ -n "$left" ]; then
    printf 'The rig left this behind:\n%s\n' "$left" >&2
    status=1
    "${STACKRIG:-stackrig}" restore >&2 || exit 1
fi
# A mount could lead rm to files that are not the case's.
if grep -F "$own" /proc/self/mountinfo >&2; then
    echo "These mounts were left behind, so $own is kept." >&2
    exit 1
fi
rm -rf "$own"
exit $status
