#include "host/audit.hpp"

#include "host/wait.hpp"

#include <array>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

namespace stackrig {

AuditStream::AuditStream() : socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_AUDIT)) {
    // Nothing reads while the engine runs, so the kernel must hold all of a launch's records.
    const int room = 64 << 20;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
    sockaddr_nl address{};
    address.nl_family = AF_NETLINK;
    address.nl_groups = AUDIT_NLGRP_READLOG;
    if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        socket_.close();
    }
}

Strings AuditStream::drain() {
    // A kernel thread sends the records, a moment after the events.
    constexpr Milliseconds lag{50};
    constexpr std::size_t most_records = 50'000;
    Strings records;
    std::array<char, 9000> buffer{};
    while (socket_ && records.size() < most_records && wait_readable({socket_.get()}, after(lag))) {
        const ssize_t length = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
        if (length > NLMSG_HDRLEN) {
            records.emplace_back(buffer.begin() + NLMSG_HDRLEN, buffer.begin() + length);
        }
    }
    return records;
}

std::string audit_field(std::string_view record, std::string_view key) {
    const std::string start = " " + std::string(key) + "=";
    const auto at = record.find(start);
    if (at == std::string_view::npos) {
        return {};
    }
    std::string_view value = record.substr(at + start.size());
    const bool quoted = value.starts_with('"');
    value.remove_prefix(quoted ? 1 : 0);
    return trim(value.substr(0, value.find(quoted ? '"' : ' ')));
}

} // namespace stackrig
