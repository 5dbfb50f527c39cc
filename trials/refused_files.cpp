#include "trials/refused_files.hpp"

#include "host/process.hpp"
#include "host/wait.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace stackrig {
namespace {

bool is_of_a_process_older_than_the_rig(const std::string& path) {
    const auto start = [](const std::string& pid) {
        const auto stat = parse_stat(read_or_empty("/proc/" + pid + "/stat"));
        return stat ? stat->start_ticks : UINT64_MAX;
    };
    static const std::uint64_t own = start("self");
    return without_digits(path).starts_with("/proc//") && start(split(path, "/").at(1)) < own;
}

/// Whether it does not exist, in a directory that would refuse others the question.
bool is_absent_behind_a_closed_door(const fs::path& path) {
    struct stat info{};
    if (lstat(path.c_str(), &info) == 0) {
        return false;
    }
    for (fs::path above = path; above.has_relative_path();) {
        above = above.parent_path();
        if (stat(above.c_str(), &info) == 0 && (info.st_mode & S_IXOTH) == 0) {
            return true;
        }
    }
    return false;
}

bool is_a_device(const char* path) {
    struct stat info{};
    return lstat(path, &info) == 0 && (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode));
}

} // namespace

void RefusedFiles::note_mounts(const Thread& thread) {
    if (thread.bound) {
        bound_.insert(thread.bound->begin(), thread.bound->end());
    }
}

bool RefusedFiles::is_older(const std::string& path) const {
    struct stat info{};
    const Strings parts = split(path, "/");
    if (!path.starts_with('/') || parts.size() < 2 || stat(path.c_str(), &info) != 0 ||
        (S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3))) {
        return false;
    }
    // The kernel's own files bear the time at which they were last looked up.
    if (parts[0] == "proc" || parts[0] == "sys") {
        return !has(Strings{"", "self", "thread-self", "fs"}, without_digits(parts[1]));
    }
    // A file's time is that of the last tick of the clock.
    constexpr Milliseconds tick{20};
    return Seconds(info.st_ctim.tv_sec) + std::chrono::nanoseconds(info.st_ctim.tv_nsec) + tick <
           began_.time_since_epoch();
}

bool RefusedFiles::is_hidden(const WatcherEvent& call) const {
    return call.has_hosts_root != 0
               ? is_older(call.text)
               : (is_within(call.text, "/sys/fs/cgroup") && is_present(call.text)) ||
                     (is_within(call.text, "/dev") && is_a_device(call.text)) ||
                     std::ranges::any_of(bound_, [&](const auto& mount) {
                         return is_within(call.text, mount.first) &&
                                is_older(rebased(call.text, mount.first, mount.second));
                     });
}

Refusal::File RefusedFiles::kind_of(const WatcherEvent& call) const {
    using enum Refusal::File;
    const std::string path = without_digits(call.text);
    if (!path.starts_with('/')) {
        const auto is_in = [&](std::initializer_list<std::uint32_t> kinds) {
            return has(kinds, call.file_system);
        };
        return is_in({CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC})              ? cgroup
               : is_in({PROC_SUPER_MAGIC, PIPEFS_MAGIC, DEVPTS_SUPER_MAGIC}) ? plumbing
                                                                             : other;
    }
    if (call.has_hosts_root != 0 && is_of_a_process_older_than_the_rig(call.text)) {
        return lasting;
    }
    if (path.starts_with("/sys/fs/cgroup/")) {
        return cgroup;
    }
    if (starts_with_any(path, {"/proc//", "/proc/self/", "/proc/thread-self/", "/dev/"}) &&
        !starts_with_any(path, {"/dev/shm/", "/dev/log"})) {
        return plumbing;
    }
    if (call.has_hosts_root == 0) {
        return other;
    }
    return is_older(call.text)                         ? lasting
           : is_absent_behind_a_closed_door(call.text) ? absent
                                                       : other;
}

} // namespace stackrig
