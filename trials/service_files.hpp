#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

namespace stackrig {

/// Where a service keeps its files: what its unit declares, and what exists under its own name,
/// its program's or its user's.
struct ServiceFiles {
    /// Under /var/lib, /var/cache and /var/spool.
    std::vector<fs::path> state;
    /// With those that its package's logrotate file names, which need not exist yet.
    std::vector<fs::path> logs;

    static ServiceFiles of(const std::string& unit);

    /// The files of logrotate's that name its logs.
    [[nodiscard]] std::vector<fs::path> rotation_configs() const;
};

} // namespace stackrig
