#include "host/process_events.hpp"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

constexpr std::size_t event_offset = NLMSG_HDRLEN + sizeof(cn_msg);
// The enum is inside proc_event in older headers, and outside it in newer ones.
using EventKind = decltype(proc_event::what);

/// In any other, the kernel ignores a subscription. Events still come while something on the host
/// listens, but with the host's PIDs.
bool is_in_first_pid_namespace() {
    constexpr ino_t first = 0xEFFFFFFC;
    struct stat own{};
    return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == first;
}

/// Events come only to the first network namespace, and a socket stays in the one it was made in.
Fd connector_socket() {
    const Fd own(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    // Process 2 starts the kernel's threads, and unlike init it can be in no other.
    const Fd first(open("/proc/2/ns/net", O_RDONLY | O_CLOEXEC));
    // Entering its own first shows that the way back is open.
    const bool has_left =
        setns(own.get(), CLONE_NEWNET) == 0 && setns(first.get(), CLONE_NEWNET) == 0;
    Fd made(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR));
    if (has_left && setns(own.get(), CLONE_NEWNET) != 0) {
        throw_errno("return to the rig's network namespace");
    }
    return made;
}

} // namespace

ProcessEvents::ProcessEvents() : socket_(connector_socket()) {
    const int room = 32 << 20;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
    sockaddr_nl address{};
    address.nl_family = AF_NETLINK;
    address.nl_groups = CN_IDX_PROC;
    if (!is_in_first_pid_namespace() ||
        bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        !subscribe(true)) {
        socket_.close();
    }
}

ProcessEvents::~ProcessEvents() {
    // Older kernels count their listeners, and do not notice a socket that is only closed.
    std::ignore = subscribe(false);
}

bool ProcessEvents::subscribe(bool listen) const {
    const proc_cn_mcast_op operation = listen ? PROC_CN_MCAST_LISTEN : PROC_CN_MCAST_IGNORE;
    std::array<char, event_offset + sizeof operation> request{};
    nlmsghdr header{};
    header.nlmsg_len = request.size();
    header.nlmsg_type = NLMSG_DONE;
    cn_msg message{};
    message.id = {CN_IDX_PROC, CN_VAL_PROC};
    message.len = sizeof operation;
    std::memcpy(request.data(), &header, sizeof header);
    std::memcpy(&request[NLMSG_HDRLEN], &message, sizeof message);
    std::memcpy(&request[event_offset], &operation, sizeof operation);
    return send(socket_.get(), request.data(), request.size(), 0) > 0;
}

void ProcessEvents::drain() {
    std::array<char, event_offset + sizeof(proc_event)> buffer{};
    while (socket_) {
        if (recv(socket_.get(), buffer.data(), buffer.size(), 0) < 0) {
            if (errno != ENOBUFS) {
                return;
            }
            overflowed_ = true;
            continue;
        }
        proc_event event{};
        std::memcpy(&event, &buffer[event_offset], sizeof event);
        if (const auto& fork = event.event_data.fork;
            event.what == EventKind::PROC_EVENT_FORK && fork.child_pid == fork.child_tgid) {
            heard_ = true;
            parents_[fork.child_tgid] = fork.parent_tgid;
        } else if (event.what == EventKind::PROC_EVENT_EXEC) {
            have_execed_.insert(event.event_data.exec.process_tgid);
        } else if (const auto& trace = event.event_data.ptrace;
                   event.what == EventKind::PROC_EVENT_PTRACE) {
            if (trace.tracer_tgid != 0 && trace.tracer_tgid != getpid()) {
                traced_by_others_.insert(trace.process_tgid);
            }
        } else if (const auto& end = event.event_data.exit;
                   event.what == EventKind::PROC_EVENT_EXIT) {
            if (const Exit exit = Exit::from_wait_status(static_cast<int>(end.exit_code));
                exit.signal != 0 || (!exit.ok() && end.process_pid == end.process_tgid)) {
                failed_.try_emplace(end.process_tgid, exit);
            }
        }
    }
}

bool ProcessEvents::descends_from(pid_t pid, const std::set<pid_t>& roots) const {
    // A PID that was used again could close a loop.
    std::set<pid_t> line;
    while (!roots.contains(pid) && parents_.contains(pid) && line.insert(pid).second) {
        pid = parents_.at(pid);
    }
    return roots.contains(pid);
}

pid_t ProcessEvents::first_in_line(pid_t pid) const {
    std::set<pid_t> line;
    while (parents_.contains(pid) && parents_.contains(parents_.at(pid)) &&
           line.insert(pid).second) {
        pid = parents_.at(pid);
    }
    return pid;
}

std::map<pid_t, Exit> ProcessEvents::failed_among(const std::set<pid_t>& members) const {
    // What started the members may have ended before they were found, and so may its other
    // children.
    std::set<pid_t> roots;
    for (const pid_t member : members) {
        roots.insert(first_in_line(member));
    }
    std::map<pid_t, Exit> exits;
    for (const auto& [pid, exit] : failed_) {
        if (descends_from(pid, roots)) {
            exits[pid] = exit;
        }
    }
    return exits;
}

std::map<pid_t, bool> ProcessEvents::descendants_of(pid_t root) const {
    std::map<pid_t, bool> descendants;
    for (const auto& [pid, parent] : parents_) {
        if (descends_from(parent, {root})) {
            descendants[pid] = have_execed_.contains(pid);
        }
    }
    return descendants;
}

} // namespace stackrig
