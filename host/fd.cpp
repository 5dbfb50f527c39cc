#include "host/fd.hpp"

#include "host/error.hpp"

#include <array>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

namespace stackrig {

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
