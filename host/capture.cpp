#include "host/capture.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {

Capture::Capture(std::size_t kept_bytes, Channel channel)
    : pipe_(channel == Channel::pipe ? Pipe() : Pipe::of_sockets()), kept_(kept_bytes / 2) {
    fcntl(reader(), F_SETFL, O_NONBLOCK);
    // A sandbox whose root is not the host's must be able to open /dev/stdout, as it could before.
    fchmod(writer(), 0666);
}

std::string Capture::drain() {
    int waiting = 0;
    if (ioctl(reader(), FIONREAD, &waiting) != 0 || waiting == 0) {
        return {};
    }
    std::string fresh(static_cast<std::size_t>(waiting), '\0');
    const ssize_t count = read(reader(), fresh.data(), fresh.size());
    fresh.resize(count < 0 ? 0 : static_cast<std::size_t>(count));

    keep(fresh);
    return fresh;
}

void Capture::keep(const std::string& fresh) {
    total_ += fresh.size();
    const std::size_t for_head = std::min(kept_ - head_.size(), fresh.size());
    head_.append(fresh, 0, for_head);
    tail_.append(fresh, for_head);
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kept_));
}

std::string Capture::text() const {
    const std::size_t dropped = total_ - head_.size() - tail_.size();
    return head_ + (dropped == 0 ? "" : fmt::format("\n[{} bytes left out]\n", dropped)) + tail_;
}

} // namespace stackrig
