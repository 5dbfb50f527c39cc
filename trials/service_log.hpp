#pragma once

#include "host/fd.hpp"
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

} // namespace stackrig
