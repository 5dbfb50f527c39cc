#!/bin/sh
grep -q 'Seccomp:.2' /proc/self/status && touch filtered
grep -q 'NoNewPrivs:.1' /proc/self/status && [ ! -e go ] && touch stalled && sleep 600
true
