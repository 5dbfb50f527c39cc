#!/bin/sh
# Includes point up this list, never down.
set -eu

cd "$(dirname "$0")/.."
order='host layers policies engines runners lab results results/reports trials trials/search
matrices commands/remote commands'

allowed=
status=0
for folder in $order; do
    allowed="${allowed:+$allowed|}$folder"
    if grep -nH '^#include "' "$folder"/*.[ch]pp | grep -Ev "#include \"($allowed)/[^/]*\""; then
        echo "$folder includes a folder that comes after it; move the code, or the include" >&2
        status=1
    fi
done
exit $status
