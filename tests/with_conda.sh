#!/bin/sh
# Runs a command that needs conda-forge, for which Debian has no client. With none here, it exits
# with 77, which ctest lists as a test that did not run.
for client in micromamba mamba conda; do
    command -v $client >/dev/null && exec "$@"
done
echo "Kubernetes comes from conda-forge: install micromamba, mamba or conda." >&2
exit 77
