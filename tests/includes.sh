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

# Results are read on any host, so what they link for its types gives them no way to the kernel.
pure='embedded|error|expected|gzip|hash|overloaded|text'
if grep -rnE '^#include ("host/|<(sys|linux|systemd)/|<[a-z_-]*\.h>|<(filesystem|fstream)>)' results reports |
    grep -Ev "\"host/($pure)\.hpp\""; then
    complain "results/ may touch no kernel; read the value in trials/, and pass it on as data"
fi
exit $status
