#include "host/files.hpp"

#include "host/error.hpp"
#include "host/text.hpp"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::optional<std::string> read_with(const fs::path& path, int flags, std::size_t limit) {
    const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
    std::string text;
    if (!fd || !read_all(fd.get(), text, limit)) {
        return std::nullopt;
    }
    return text;
}

} // namespace

std::optional<std::string> read_file(const fs::path& path) {
    return read_with(path, 0, std::string::npos);
}

std::string read_input(const fs::path& path) {
    constexpr std::size_t largest = 64U << 20U;
    auto text = read_with(path, 0, largest);
    if (!text) {
        throw InputError(path.string() + ": " + errno_text() +
                         "; name a readable file of at most 64 MiB");
    }
    return *text;
}

std::optional<std::string> read_untrusted(const fs::path& path) {
    return read_with(path, O_NOFOLLOW | O_NONBLOCK, 1U << 20U);
}

Fd create_file(const fs::path& path, std::string_view content, mode_t mode) {
    Fd fd = open_or_throw(path, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (fchmod(fd.get(), mode) != 0 || !write_all(fd.get(), content)) {
        const int cause = errno;
        unlink(path.c_str());
        throw_errno("write " + path.string(), cause);
    }
    return fd;
}

fs::path draft_of(const fs::path& path) {
    return path.string() + ".stackrig-draft";
}

void write_durably(const fs::path& path, std::string_view content, mode_t mode) {
    const fs::path draft = draft_of(path);
    unlink(draft.c_str());
    const Fd fd = create_file(draft, content, mode);
    if (fsync(fd.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
        const int cause = errno;
        unlink(draft.c_str());
        throw_errno("write " + path.string(), cause);
    }
    sync_directory(fs::absolute(path).parent_path());
}

bool write_setting(const fs::path& path, std::string_view value) {
    const Fd fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return fd && write_all(fd.get(), value);
}

void sync_directory(const fs::path& path) {
    if (fsync(open_or_throw(path, O_RDONLY | O_DIRECTORY).get()) != 0) {
        throw_errno("sync " + path.string());
    }
}

bool is_present(const fs::path& path) {
    struct stat info{};
    return lstat(path.c_str(), &info) == 0;
}

std::vector<fs::path> list_directory(const fs::path& path) {
    std::vector<fs::path> entries;
    std::error_code error;
    for (fs::directory_iterator at(path, error), end; !error && at != end; at.increment(error)) {
        entries.push_back(at->path());
    }
    std::ranges::sort(entries, {}, &fs::path::native);
    return entries;
}

std::optional<fs::path> find_program(const std::string& name) {
    const Strings folders = contains(name, "/")
                                ? Strings{""}
                                : split(environment_variable("PATH") + ":/usr/sbin:/sbin", ":");
    for (const fs::path folder : folders) {
        const fs::path path = folder / name;
        std::error_code ignored;
        if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) {
            return fs::absolute(path);
        }
    }
    return std::nullopt;
}

std::string environment_variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

void Fd::close() {
    if (number_ >= 0) {
        const int kept = errno;
        ::close(std::exchange(number_, -1));
        errno = kept;
    }
}

Pipe::Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw_errno("make a pipe");
    }
    read = Fd(ends[0]);
    write = Fd(ends[1]);
}

Pipe Pipe::of_sockets() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw_errno("make a socket");
    }
    Pipe pipe;
    pipe.read = Fd(ends[0]);
    pipe.write = Fd(ends[1]);
    return pipe;
}

Pipe Pipe::to_terminal() {
    Pipe pipe;
    pipe.write = open_or_throw("/dev/ptmx", O_RDWR | O_NOCTTY);
    unlockpt(pipe.write.get());
    pipe.read = Fd(ioctl(pipe.write.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (!pipe.read) {
        throw_errno("make a terminal");
    }
    return pipe;
}

TemporaryFolder::TemporaryFolder()
    : path_(fs::canonical(fs::temp_directory_path()) / ("stackrig-" + random_hex(16))) {
    if (mkdir(path_.c_str(), 0700) != 0) {
        throw_errno("make " + path_.string());
    }
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

Fd open_or_throw(const fs::path& path, int flags, mode_t mode) {
    Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
    if (!fd) {
        throw_errno("open " + path.string());
    }
    return fd;
}

Fd memory_file(std::string_view content) {
    Fd fd(memfd_create("stackrig", MFD_CLOEXEC));
    if (!fd || !write_all(fd.get(), content) || lseek(fd.get(), 0, SEEK_SET) != 0) {
        throw_errno("make a file in memory");
    }
    return fd;
}

std::string read_from_start(const Fd& file) {
    std::string text;
    if (lseek(file.get(), 0, SEEK_SET) != 0 || !read_all(file.get(), text)) {
        throw_errno("read back a file");
    }
    return text;
}

bool write_all(int fd, std::string_view data) {
    while (!data.empty()) {
        const ssize_t written = write(fd, data.data(), data.size());
        if (written < 0 && errno != EINTR) {
            return false;
        }
        data.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
    }
    return true;
}

bool read_all(int fd, std::string& text, std::size_t limit) {
    std::array<char, 8192> buffer{};
    while (text.size() <= limit) {
        const ssize_t count = read(fd, buffer.data(), buffer.size());
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return count == 0;
        }
        text.append(buffer.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
    }
    errno = EFBIG;
    return false;
}

} // namespace stackrig
