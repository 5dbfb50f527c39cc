#!/bin/sh
# Fuzzes every parser side by side. $1 is the fuzzer, and $2 the seconds for each.
set -eu

fuzzer=$1
seconds=$2
corpus=$(dirname "$fuzzer")/corpus

parsers=$("$fuzzer")
jobs=
for parser in $parsers; do
    mkdir -p "$corpus/$parser"
    PARSER=$parser SEEDS=$corpus/$parser "$fuzzer" -max_total_time="$seconds" -timeout=60 \
        -artifact_prefix="$corpus/$parser-" "$corpus/$parser" >"$corpus/$parser.log" 2>&1 &
    jobs="$jobs $!"
done
status=0
for job in $jobs; do
    wait "$job" || status=1
done
for parser in $parsers; do
    echo "$parser: $(tail -n 1 "$corpus/$parser.log")"
done
exit $status
