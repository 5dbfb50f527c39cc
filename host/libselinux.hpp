#pragma once

#include "host/library.hpp"

#include <selinux/selinux.h>

namespace stackrig {

/// Arch has no libselinux, so it is not linked.
inline const Library& libselinux() {
    static const Library library("libselinux.so.1", "libselinux1");
    return library;
}

} // namespace stackrig

#define STACKRIG_SELINUX(name) STACKRIG_FUNCTION(libselinux(), name)
