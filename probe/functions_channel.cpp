// The functions of pipes, sockets and terminals. Each talks only to itself.
#include "probe/facts.hpp"
#include "probe/functions.hpp"

#include <asm/ioctls.h>
#include <asm/poll.h>
#include <asm/socket.h>
#include <asm/termbits.h>
#include <linux/eventpoll.h>

namespace probe {
namespace {

struct SocketAddress {
    std::uint16_t family;
    std::uint16_t port;
    std::array<unsigned char, 108> bytes;
};

// It connects only to an address that it has bound, so it can reach no listener but its own.
void talk_to_self(Family family, SocketAddress address, int size) {
    const Result listener = need(__NR_socket, family, sock_stream | O_CLOEXEC, 0);
    need(__NR_bind, listener, &address, size);
    need(__NR_listen, listener, 1);
    size = sizeof address;
    need(__NR_getsockname, listener, &address, &size);
    const Result client = need(__NR_socket, family, sock_stream | O_CLOEXEC, 0);
    need(__NR_connect, client, &address, size);
    const Result server = need(__NR_accept4, listener, nullptr, nullptr, O_CLOEXEC);
    need(__NR_getpeername, client, &address, &size);
    // Closing with a reset leaves no connection waiting in the host's tables.
    std::array<int, 2> linger{1, 0};
    size = sizeof linger;
    need(__NR_setsockopt, client, SOL_SOCKET, SO_LINGER, &linger, size);
    need(__NR_setsockopt, server, SOL_SOCKET, SO_LINGER, &linger, size);
    need(__NR_getsockopt, client, SOL_SOCKET, SO_LINGER, &linger, &size);
    char byte = 0;
    need(__NR_sendto, client, "x", 1, 0, nullptr, 0);
    need(__NR_recvfrom, server, &byte, 1, 0, nullptr, nullptr);
    expect(byte == 'x');
    const std::array<Word, 2> vector{to_word(&byte), 1};
    std::array<Word, 7> message{0, 0, to_word(&vector), 1};
    need(__NR_sendmsg, server, &message, 0);
    need(__NR_recvmsg, client, &message, 0);
    need(__NR_shutdown, client, 0);
}

} // namespace

void use_pipes() {
    std::array<int, 2> ends{};
    need(__NR_pipe2, &ends, O_CLOEXEC);
    constexpr int spare = 9;
    need(arch::nr_dup2, ends[1], spare);
    need(__NR_fcntl, spare, F_SETFL, O_NONBLOCK);
    pollfd writable{spare, POLLOUT, 0};
    need(arch::nr_poll, &writable, 1, 0);
    __kernel_timespec no_wait{};
    need(__NR_pselect6, 0, nullptr, nullptr, nullptr, &no_wait, nullptr);
    pass_byte(need(__NR_dup, spare).value, ends[0]);
    need(__NR_close, spare);
}

void use_unix_sockets() {
    require_driver(Driver::local);
    std::array<int, 2> ends{};
    need(__NR_socketpair, Family::local, sock_stream | O_CLOEXEC, 0, &ends);
    pass_byte(ends[0], ends[1]);
    // A name that starts with a zero byte is abstract, and leaves no file behind.
    Text name(line_prefix);
    name.add('-').add_decimal(need(__NR_getpid).value);
    SocketAddress address{static_cast<int>(Family::local), 0, {}};
    __builtin_memcpy(&address.bytes, name.c_str(), name.size());
    talk_to_self(Family::local, address,
                 static_cast<int>(sizeof address.family + sizeof address.port + name.size()));
}

void use_loopback_sockets() {
    constexpr int address_size = 16;
    talk_to_self(Family::inet, {static_cast<int>(Family::inet), 0, {127, 0, 0, 1}}, address_size);
}

void use_epoll() {
    const Result poller = need(__NR_epoll_create1, O_CLOEXEC);
    const Result ready = need(__NR_eventfd2, 1, O_CLOEXEC);
    epoll_event event{EPOLLIN, 0};
    need(__NR_epoll_ctl, poller, EPOLL_CTL_ADD, ready, &event);
    expect(need(arch::nr_epoll_wait, poller, &event, 1, 0).value == 1);
    expect(need(__NR_epoll_pwait, poller, &event, 1, 0, nullptr, 8).value == 1);
}

void use_terminal() {
    constexpr int flags = O_RDWR | O_NOCTTY;
    const Result master = need(__NR_openat, AT_FDCWD, "/dev/ptmx", flags);
    int number = 0;
    need(__NR_ioctl, master, TIOCSPTLCK, &number);
    need(__NR_ioctl, master, TIOCGPTN, &number);
    // The peer cannot be someone else's terminal, as a name in a foreign /dev/pts could be.
    Result terminal = attempt(__NR_ioctl, master, TIOCGPTPEER, flags);
    if (terminal.error() == ENOTTY || terminal.error() == EINVAL) {
        terminal =
            attempt(__NR_openat, AT_FDCWD, Text("/dev/pts/").add_decimal(number).c_str(), flags);
    }
    termios modes{};
    need(__NR_ioctl, require(terminal), TCGETS, &modes);
    need(__NR_ioctl, terminal, TCSETS, &modes);
    std::array<std::uint16_t, 4> window{};
    need(__NR_ioctl, terminal, TIOCGWINSZ, &window);
    need(__NR_setsid);
    pass_byte(master.value, terminal.value);
}

} // namespace probe
