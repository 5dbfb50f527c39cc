#!/bin/sh
# Checks that a file compiles with only what it includes, which the unity build would hide.
# $1 is Clang, $2 a build directory that is configured for lint, and $3 the file.
set -eu

clang=$1
build=$2
file=$3
compile() { "$clang" "@$build/flags.txt" -w "$@"; }

# Most of the time goes into a few headers, so those are compiled once, the largest first here. A
# file gets only what it reaches by itself, so none of its missing includes is made up for.
reached=$(compile -M "$file" | tr ' ' '\n' | grep -vxF "$file")
first_reached() {
    for header; do
        echo "$reached" | grep -q "/$header$" && echo "#include <$header>" && break
    done
    true
}
includes=$(
    first_reached tests/support/support.hpp matrices/plan.hpp trials/target.hpp \
        results/results.hpp engines/engine.hpp layers/posture.hpp layers/rule.hpp host/files.hpp \
        host/text.hpp
    first_reached fmt/format.h
)
if [ -z "$includes" ]; then
    compile -fsyntax-only "$file"
    exit
fi

# So is the code that copies the largest types.
copies() {
    echo "$reached" | grep -q "/$1$" || return 0
    echo "#include <$1>"
    echo "inline void copy(std::vector<stackrig::$2>& all) {
        auto more = all; all = more; all.push_back(more[0]); all[0] = std::move(more[0]); }"
}
includes=$(
    echo "$includes"
    copies layers/rule.hpp Rule
    copies engines/engine.hpp Engine
    copies results/results.hpp Results
)

set=$build/headers/$(echo "$includes" | cksum | tr ' ' -)
(
    flock 9
    if [ ! -e "$set.pch" ]; then
        echo "$includes" >"$set.hpp"
        compile -fpch-instantiate-templates "$set.hpp" -o "$set.pch"
    fi
) 9>"$set.lock"
compile -include-pch "$set.pch" -fsyntax-only "$file"
