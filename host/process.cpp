#include "host/process.hpp"

#include "host/cgroups.hpp"
#include "host/error.hpp"
#include "host/systemd.hpp"
#include "host/tracer.hpp"
#include "host/wait.hpp"

#include <algorithm>
#include <map>
#include <poll.h>
#include <set>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig {
namespace {

bool bears_id(const Process& process, const TreeRoots& roots) {
    const auto in = [&](const char* file, std::string_view before = "") {
        const std::string text = process.read(file);
        return std::ranges::any_of(roots.ids, [&](const std::string& id) {
            return contains(text, std::string(before) + id);
        });
    };
    return !roots.ids.empty() &&
           (in("cgroup") || in("environ", id_variable) || (roots.by_command_line && in("cmdline")));
}

std::optional<TaskStat> stat_of(const Process& process) {
    return parse_stat(process.read("stat"));
}

} // namespace

std::chrono::system_clock::time_point TaskStat::started() const {
    timespec uptime{};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return std::chrono::system_clock::now() - Seconds(uptime.tv_sec) -
           std::chrono::nanoseconds(uptime.tv_nsec) +
           Milliseconds(start_ticks * 1000 / sysconf(_SC_CLK_TCK));
}

std::optional<TaskStat> parse_stat(std::string_view text) {
    // The name may hold blanks and brackets of its own.
    const auto open = text.find('(');
    const auto close = text.rfind(')');
    if (open == std::string_view::npos || close == std::string_view::npos) {
        return std::nullopt;
    }
    const Strings fields = split(text.substr(close + 1, 256));
    if (fields.size() < 7) {
        return std::nullopt;
    }
    constexpr unsigned exiting = 0x4;
    constexpr unsigned io_worker = 0x10;
    constexpr unsigned only_forked = 0x40;
    constexpr std::size_t user_time = 11;
    constexpr std::size_t start_time = 19;
    constexpr unsigned user_worker = 0x4000;
    constexpr unsigned kernel_thread = 0x200000;
    const unsigned flags = parse_number<unsigned>(fields[6]).value_or(0);
    const auto number_at = [&](std::size_t place) {
        return place < fields.size() ? parse_number<std::uint64_t>(fields[place]).value_or(0) : 0;
    };
    return TaskStat{.name = std::string(text.substr(open + 1, close - open - 1)),
                    .parent = parse_number<pid_t>(fields[1]).value_or(0),
                    .dead = fields[0] == "Z" || fields[0] == "X" || (flags & exiting) != 0,
                    .of_kernel = (flags & (io_worker | user_worker | kernel_thread)) != 0,
                    .only_forked = (flags & only_forked) != 0,
                    .start_ticks = number_at(start_time),
                    .cpu_ticks = number_at(user_time) + number_at(user_time + 1)};
}

std::string status_field(std::string_view status, std::string_view key) {
    const std::string heading = "\n" + std::string(key) + ":";
    const auto at = status.find(heading);
    if (at == std::string_view::npos) {
        return {};
    }
    const std::string_view rest = status.substr(at + heading.size());
    return trim(rest.substr(0, rest.find('\n')));
}

fs::path proc_path(pid_t pid) {
    return "/proc/" + std::to_string(pid);
}

std::string program_in(const fs::path& folder) {
    std::error_code ignored;
    const fs::path file = fs::read_symlink(folder / "exe", ignored);
    // A runtime may guard its file by running a copy in memory, or from a detached mount.
    if (file == "/" || file.native().starts_with("/memfd:")) {
        const std::string command = read_or_empty(folder / "cmdline");
        return fs::path(command.substr(0, command.find('\0'))).filename();
    }
    // The kernel marks a program that an upgrade has replaced.
    return replace_all(file.filename(), " (deleted)", "");
}

bool is_worker(const fs::path& folder) {
    const auto stat = parse_stat(read_or_empty(folder / "stat"));
    return stat && program_in(proc_path(stat->parent)) == program_in(folder);
}

std::vector<fs::path> ancestors_of(const fs::path& folder) {
    std::vector<fs::path> ancestors;
    for (auto stat = parse_stat(read_or_empty(folder / "stat"));
         stat && stat->parent > 1 && stat->parent != getpid();
         stat = parse_stat(read_or_empty(ancestors.back() / "stat"))) {
        ancestors.push_back(proc_path(stat->parent));
    }
    return ancestors;
}

std::vector<pid_t> all_pids() {
    std::vector<pid_t> pids;
    for (const auto& entry : fs::directory_iterator("/proc")) {
        if (const auto pid = parse_number<pid_t>(entry.path().filename().native())) {
            pids.push_back(*pid);
        }
    }
    return pids;
}

/// On a quiet host most processes are the kernel's, and one read names them all.
std::vector<pid_t> pids_outside_the_kernel() {
    constexpr pid_t kthreadd = 2;
    std::vector<pid_t> pids = all_pids();
    const fs::path folder = task_directory(kthreadd);
    if (parse_stat(read_or_empty(folder / "stat")).value_or(TaskStat{}).of_kernel) {
        const Strings words = split(read_or_empty(folder / "children"));
        const std::set<std::string> kernels(words.begin(), words.end());
        std::erase_if(pids, [&](pid_t pid) { return kernels.contains(std::to_string(pid)); });
    }
    return pids;
}

std::string namespace_of(pid_t pid, const std::string& kind) {
    std::error_code gone;
    return fs::read_symlink(proc_path(pid) / "ns" / kind, gone);
}

std::optional<Process> Process::open(pid_t pid) {
    Fd fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    if (!fd) {
        return std::nullopt;
    }
    return Process(pid, std::move(fd));
}

bool Process::alive() const {
    pollfd ended{.fd = fd_.get(), .events = POLLIN, .revents = 0};
    return poll(&ended, 1, 0) <= 0;
}

bool Process::signal(int number) const {
    return syscall(SYS_pidfd_send_signal, fd_.get(), number, nullptr, 0) == 0;
}

std::string Process::read(const std::string& name) const {
    return read_or_empty(proc_path(pid_) / name);
}

Strings Process::arguments() const {
    return split(read("cmdline"), {"\0", 1});
}

fs::path Process::program() const {
    std::error_code ignored;
    return fs::read_symlink(proc_path(pid_) / "exe", ignored);
}

Strings Process::open_files() const {
    Strings files;
    for (const fs::path& link : list_directory(proc_path(pid_) / "fd")) {
        std::error_code ignored;
        files.push_back(fs::read_symlink(link, ignored));
    }
    return files;
}

bool Process::is_init() const {
    const Strings ids = split(status_field(read("status"), "NSpid"));
    return ids.size() > 1 && ids.back() == "1";
}

std::vector<Process> find_process_tree(const TreeRoots& roots) {
    std::vector<Process> family;
    std::multimap<pid_t, pid_t> children;
    for (const pid_t pid : pids_outside_the_kernel()) {
        auto process = Process::open(pid);
        const auto stat = process ? stat_of(*process) : std::nullopt;
        if (!process || !stat || stat->of_kernel) {
            continue;
        }
        if (has(roots.ancestors, pid) || (pid != getpid() && bears_id(*process, roots))) {
            family.push_back(std::move(*process));
        } else {
            children.emplace(stat->parent, pid);
        }
    }
    for (std::size_t i = 0; i < family.size(); ++i) {
        const pid_t parent = family[i].pid();
        for (auto [at, end] = children.equal_range(parent); at != end; ++at) {
            // The PID may have gone to someone else since the scan.
            auto child = Process::open(at->second);
            if (child && stat_of(*child).value_or(TaskStat{}).parent == parent) {
                family.push_back(std::move(*child));
            }
        }
    }
    std::erase_if(family,
                  [](const Process& each) { return !each.alive() || each.pid() == getpid(); });
    return family;
}

Strings units_cgroups(const Process& process) {
    Strings cgroups;
    for (auto each = Systemd::is_running() ? Process::open(process.pid()) : std::nullopt; each;
         each = Process::open(stat_of(*each).value_or(TaskStat{}).parent)) {
        std::string& path = cgroups.emplace_back();
        // Only v1 has the named hierarchy, and there it is the one that counts.
        for (const std::string& line : split(each->read("cgroup"), "\n")) {
            if (contains(line, ":name=systemd:") || (path.empty() && line.starts_with("0::"))) {
                path = line.substr(line.find(":/") + 1);
            }
        }
    }
    return cgroups;
}

void sweep(const std::string& id) {
    const SignalBlocker blocker;
    std::string left;
    const auto swept = [&] {
        left.clear();
        for (const Process& process : find_process_tree({.ids = {id}})) {
            kill_outright(process);
            left = "process " + std::to_string(process.pid());
        }
        for (const fs::path& cgroup : cgroups_named(id)) {
            if (rmdir(cgroup.c_str()) != 0 && errno != ENOENT) {
                // On v1, a frozen process does not die until it is thawed.
                write_setting(cgroup / "freezer.state", "THAWED");
                left = "cgroup " + cgroup.string();
            }
        }
        return left.empty();
    };
    if (!wait_until(swept, after(Seconds{30}))) {
        throw Error("cannot remove " + left);
    }
}

} // namespace stackrig
