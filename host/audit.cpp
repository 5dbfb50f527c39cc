#include "host/audit.hpp"

#include "host/wait.hpp"

#include <array>
#include <cerrno>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

namespace stackrig {
namespace {

Fd audit_socket() {
    return Fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_AUDIT));
}

std::optional<audit_status> kernel_status() {
    const Fd control = audit_socket();
    const nlmsghdr request{.nlmsg_len = NLMSG_HDRLEN,
                           .nlmsg_type = AUDIT_GET,
                           .nlmsg_flags = NLM_F_REQUEST,
                           .nlmsg_seq = 1,
                           .nlmsg_pid = 0};
    struct {
        nlmsghdr header;
        audit_status status;
    } reply{};
    if (send(control.get(), &request, sizeof request, 0) < 0 ||
        !wait_readable({control.get()}, after(Seconds{5})) ||
        recv(control.get(), &reply, sizeof reply, MSG_DONTWAIT) < 0 ||
        reply.header.nlmsg_type != AUDIT_GET) {
        return std::nullopt;
    }
    return reply.status;
}

bool backlog_is_empty() {
    const auto status = kernel_status();
    return status && status->backlog == 0;
}

/// Booted with audit=1, the kernel keeps each record for an auditd to come, after it has sent it
/// to readers like the rig. Once that queue is full, it counts each as lost.
bool counts_delivered_records(const audit_status& status) {
    const Strings options = split(read_or_empty("/proc/cmdline"));
    return status.pid == 0 && (has(options, "audit=1") || has(options, "audit=on"));
}

} // namespace

AuditStream::AuditStream(AuditLimits limits) : limits_(limits), socket_(audit_socket()) {
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &limits_.socket_bytes,
               sizeof limits_.socket_bytes);
    sockaddr_nl address{};
    address.nl_family = AF_NETLINK;
    address.nl_groups = AUDIT_NLGRP_READLOG;
    if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        socket_.close();
    } else if (const auto status = kernel_status()) {
        lost_before_ = status->lost;
    }
}

AuditRecords AuditStream::drain() {
    // A kernel thread sends the records after the events, and on a busy host long after. The last
    // one leaves its backlog a moment before it arrives.
    constexpr Milliseconds lag{50};
    AuditRecords read;
    read.lost = lost_before_ && !wait_until(backlog_is_empty, after(Seconds{2}));
    std::array<char, 9000> buffer{};
    while (socket_ && wait_readable({socket_.get()}, after(lag))) {
        if (read.records.size() == limits_.records) {
            read.lost = true;
            break;
        }
        const ssize_t length = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
        if (length > NLMSG_HDRLEN) {
            read.records.emplace_back(buffer.begin() + NLMSG_HDRLEN, buffer.begin() + length);
        } else if (length < 0 && errno == ENOBUFS) {
            read.lost = true;
        }
    }
    if (const auto status = lost_before_ ? kernel_status() : std::nullopt) {
        const std::size_t harmless = counts_delivered_records(*status) ? read.records.size() : 0;
        const std::uint32_t counted = status->lost - *lost_before_;
        read.lost = read.lost || counted > harmless;
        lost_before_ = status->lost;
    } else if (lost_before_) {
        // The kernel gave its count before, so its silence now is no sign that nothing was lost.
        read.lost = true;
    }
    return read;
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
