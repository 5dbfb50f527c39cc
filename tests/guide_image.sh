#!/bin/sh
# Leaves redis.tar here, which the guides' readers would have saved from their own image.
set -eu
maker=$(dirname "$0")/application_image.sh
stackrig lab shell --lab-package redis-server --file "$maker" -- \
    sh -c "'$maker' docker redis >&2 && docker save localhost/redis:1" >redis.tar </dev/null
