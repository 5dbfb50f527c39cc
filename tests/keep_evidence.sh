#!/bin/sh
# Runs one of the guest's suites in the lab. If it passes, the evidence of its cases goes to
# tests/data/evidence/. $1 is the suite, and the rest are flags for `stackrig lab shell`.
set -eu

suite=$1
shift
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD:-$root/build}
kept=$(mktemp)
trap 'rm -f "$kept"' EXIT

# shellcheck disable=SC2016 # The guest's shell expands these.
"$build/stackrig" lab shell "$@" --file "$build/tests/stackrig-tests" \
    --file "$build/tests/libcrash.so" --file "$build/tests/probe" --file "$root/tests/data" -- sh -ec '
    export KEEP_EVIDENCE=$(mktemp -d)
    "$0" --duration --test-suite="$1" >&2
    stackrig merge "$KEEP_EVIDENCE"/* --json /tmp/all.json.gz >/dev/null || [ -s /tmp/all.json.gz ]
    base64 /tmp/all.json.gz' "$build/tests/stackrig-tests" "$suite" >"$kept"
base64 --decode --ignore-garbage "$kept" >"$root/tests/data/evidence/$suite.json.gz"
