#!/bin/sh
# Runs the short cases of each suite. $1 is the test program, and the suites follow it.
tests=$1
shift
status=0
for suite; do
    "$tests" --duration --test-suite="$suite" --test-case='[short]*' || status=1
done
exit $status
