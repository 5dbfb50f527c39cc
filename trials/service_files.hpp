#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

#include <chrono>
#include <map>

namespace stackrig {

/// What a service writes to the journal and to its log files, from now on. A service that is
/// refused something may carry on, and say so only there: nginx keeps its old workers when a reload
/// fails.
class ServiceLog {
public:
    ServiceLog(std::string unit, const std::vector<fs::path>& directories);

    /// The lines that tell of a call which the kernel refused.
    [[nodiscard]] Strings refusals() const;

private:
    struct File {
        fs::path path;
        /// It stands at the old end, and follows the file through a rotation.
        Fd file;
    };

    std::string unit_;
    std::chrono::system_clock::time_point began_ = std::chrono::system_clock::now();
    std::vector<File> files_;
};

/// The lines that name an error which a layer or a setting may cause.
Strings refusals_in(const std::string& log);

/// Where a service keeps its files: what its unit declares, and what exists under its own name,
/// its program's or its user's.
struct ServiceFiles {
    /// Under /var/lib, /var/cache and /var/spool.
    std::vector<fs::path> state;
    std::vector<fs::path> logs;

    static ServiceFiles of(const std::string& unit);

    /// The files of logrotate's that name its logs.
    [[nodiscard]] std::vector<fs::path> rotation_configs() const;
};

} // namespace stackrig
