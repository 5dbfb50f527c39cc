#!/bin/sh
# A directory may include only those that its target links. $1 is CMake's list of them.
set -eu

links=$(realpath "$1")
cd "$(dirname "$0")/.."
status=0
complain() {
    echo "$1" >&2
    status=1
}

for directory in $(git ls-files --cached --others --exclude-standard '*.[ch]pp' |
    grep -Ev '^(tests|cmake)/' | xargs dirname | sort -u); do
    linked=$(sed -n "s:^$directory ::p" "$links" | paste -s -d '|')
    if [ -z "$linked" ]; then
        complain "no target builds $directory/; add one to CMakeLists.txt"
    elif grep -nH '^#include "' "$directory"/*.[ch]pp | grep -Ev "#include \"($linked)/[^/]*\""; then
        complain "$directory/ includes a directory that it does not link; move the code"
    fi
done

# Evidence is judged and shown on any host, so what these link for its types gives them no way to
# the kernel.
pure='embedded|error|gzip|hash|text'
of_the_host='"(host|runners|engines)/|"layers/(layer|thread|equivalent_calls|newer_syscalls)\.hpp"'
if grep -rnE "^#include ($of_the_host|<(sys|linux|systemd)/|<[a-z_-]*\.h>|<(filesystem|fstream)>)" \
    evidence judge results reports | grep -Ev "\"host/($pure)\.hpp\""; then
    complain "this code may touch no kernel; read the value in trials/, and pass it on as evidence"
fi
if grep -rnE '\b(read_file|read_or_empty|read_setting|list_directory|host_supports|[a-z]+_is_active)\(' \
    evidence judge results reports; then
    complain "this code may read no host; read the value in trials/, and pass it on as evidence"
fi

sources() {
    git ls-files --cached --others --exclude-standard '*.[ch]pp' | grep -Ev "^(tests|probe|$1)/"
}

if sources 'commands|reports' | xargs grep -nH '^#include "reports/'; then
    complain "only commands/ may include reports/; pass data, and put it into words there"
fi

# Elsewhere an outcome may be compared, copied or looked for, and never made.
if sources judge | xargs grep -nHE '([^=!<>]= *|[?:] +|return +)Outcome::[a-z_]+ *[;,:)}]|(\.|->)outcome *= '; then
    complain "only judge/ may assign an outcome; give it evidence, and take its verdict"
fi
exit $status
