#include "host/process.hpp"

#include "host/files.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace stackrig {

std::optional<TaskStat> parse_stat(std::string_view text) {
    // The name may hold blanks and brackets of its own.
    const auto open = text.find('(');
    const auto close = text.rfind(')');
    if (open == std::string_view::npos || close == std::string_view::npos) {
        return std::nullopt;
    }
    const Strings fields = split(text.substr(close + 1, 128));
    if (fields.size() < 7) {
        return std::nullopt;
    }
    constexpr unsigned exiting = 0x4;
    constexpr unsigned io_worker = 0x10;
    constexpr unsigned user_worker = 0x4000;
    constexpr unsigned kernel_thread = 0x200000;
    const unsigned flags = parse_number<unsigned>(fields[6]).value_or(0);
    return TaskStat{.name = std::string(text.substr(open + 1, close - open - 1)),
                    .parent = parse_number<pid_t>(fields[1]).value_or(0),
                    .dead = fields[0] == "Z" || fields[0] == "X" || (flags & exiting) != 0,
                    .of_kernel = (flags & (io_worker | user_worker | kernel_thread)) != 0};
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
        const std::string command = read_file(folder / "cmdline").value_or("");
        return fs::path(command.substr(0, command.find('\0'))).filename();
    }
    // The kernel marks a program that an upgrade has replaced.
    return replace_all(file.filename(), " (deleted)", "");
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
    return read_file(proc_path(pid_) / name).value_or("");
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

} // namespace stackrig
