#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

#include <chrono>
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
    /// Whether it has made no exec since it was forked.
    bool only_forked = false;
    /// Since the boot.
    std::uint64_t start_ticks = 0;
    /// What it has used of the CPU.
    std::uint64_t cpu_ticks = 0;

    [[nodiscard]] std::chrono::system_clock::time_point started() const;
};

std::optional<TaskStat> parse_stat(std::string_view text);

/// The value of one line of /proc/PID/status, or nothing.
std::string status_field(std::string_view status, std::string_view key);

fs::path proc_path(pid_t pid);

inline fs::path task_directory(pid_t thread) {
    return proc_path(thread) / "task" / std::to_string(thread);
}
std::vector<pid_t> all_pids();
std::vector<pid_t> pids_outside_the_kernel();

/// The kinds through which two sandboxes would meet.
inline const Strings shareable_namespaces{"ipc", "net", "pid", "uts"};
/// As in "net:[4026532100]". Empty if the process has ended.
std::string namespace_of(pid_t pid, const std::string& kind);
/// The file name of the executable of the process or thread whose /proc folder this is.
std::string program_in(const fs::path& folder);
/// Whether the parent of the process whose /proc folder this is runs the same program.
bool is_worker(const fs::path& folder);
/// The /proc folders of the processes above it, nearest first, up to the rig or PID 1.
std::vector<fs::path> ancestors_of(const fs::path& folder);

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

/// Each launch has this in its environment, set to its ID.
inline constexpr std::string_view id_variable = "STACKRIG_SANDBOX=";

/// How to tell one sandbox's processes from their neighbours, which may have the same names.
struct TreeRoots {
    /// A process belongs if one of these is in its cgroup's path, or starts its `id_variable`.
    Strings ids;
    /// These belong too.
    std::vector<pid_t> ancestors = {};
    /// Also take a process that has an ID on its command line, as a daemon's child may. That is
    /// enough to read it, and never enough to kill it.
    bool by_command_line = false;
};

/// The live processes that belong, and all their descendants. The caller is never one.
std::vector<Process> find_process_tree(const TreeRoots& roots);

/// The cgroup that systemd has the process in, and then its parent's and so on. Nothing where no
/// systemd runs.
Strings units_cgroups(const Process& process);

/// Kills the process tree of `id` and removes its cgroups. Throws Error if anything stays.
void sweep(const std::string& id);

} // namespace stackrig
