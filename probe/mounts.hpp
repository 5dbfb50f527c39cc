// Where a path of the host's would be under each of this process's mounts.
#pragma once

#include "probe/files.hpp"

namespace probe {

class Mounts {
public:
    // Moves to the next mount. It passes over the kernel's own file systems, and those where a
    // lookup could mount something or wait for a server.
    bool next();
    // The mount is taken for the host's root, unless its source is named as a part of the path is.
    Text place_of(const char* path) const;

private:
    Lines lines_{open_to_read("/proc/self/mountinfo")};
    Text source_;
    Text point_;
};

} // namespace probe
