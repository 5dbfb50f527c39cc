#pragma once

#include "host/process.hpp"

namespace stackrig {

/// The file that a process runs, which need not be one that the engine file names.
struct RunningProgram {
    /// Its path on the host, or its file name if no path there leads to it.
    std::string name;
    /// Set if it has no such path, since it may be gone when the process is.
    std::optional<std::string> known_hash = {};

    /// The SHA-256. Empty if the file cannot be read.
    [[nodiscard]] std::string hash() const;
};

/// Nothing if the process has ended.
std::optional<RunningProgram> running_program(const Process& process);

} // namespace stackrig
