#pragma once

#include "host/fd.hpp"
#include "host/text.hpp"

#include <optional>
#include <sys/types.h>

namespace stackrig {

/// What the rig uses of /proc/PID/stat.
struct TaskStat {
    std::string name;
    pid_t parent = 0;
    bool dead = false;
    /// A thread that the kernel runs, such as an io_uring or vhost worker.
    bool of_kernel = false;
};

std::optional<TaskStat> parse_stat(std::string_view text);

/// The value of one line of /proc/PID/status, or nothing.
std::string status_field(std::string_view status, std::string_view key);

fs::path proc_path(pid_t pid);
std::vector<pid_t> all_pids();
/// The file name of the executable of the process or thread whose /proc folder this is.
std::string program_in(const fs::path& folder);

/// A process held by a pidfd, so that a reused PID is never taken for it.
class Process {
public:
    static std::optional<Process> open(pid_t pid);

    [[nodiscard]] pid_t pid() const { return pid_; }
    /// Readable once the process has ended.
    [[nodiscard]] int fd() const { return fd_.get(); }
    /// If true now, all that was read from its /proc folder until now was its own.
    [[nodiscard]] bool alive() const;
    /// False, with errno set, if the kernel refuses.
    bool signal(int number) const;

    /// A file of its /proc folder; empty if it cannot be read.
    [[nodiscard]] std::string read(const std::string& name) const;
    [[nodiscard]] Strings arguments() const;
    [[nodiscard]] fs::path program() const;
    /// What each of its descriptors leads to, as /proc names it.
    [[nodiscard]] Strings open_files() const;
    /// Whether it is PID 1 of a namespace below the rig's.
    [[nodiscard]] bool is_init() const;

private:
    Process(pid_t pid, Fd fd) : pid_(pid), fd_(std::move(fd)) {}

    pid_t pid_;
    Fd fd_;
};

} // namespace stackrig
