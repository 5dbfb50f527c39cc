#include "trials/exposure/socket_binds.hpp"

#include "host/child.hpp"
#include "host/files.hpp"

#include <cerrno>
#include <netinet/in.h>
#include <sys/socket.h>

namespace stackrig {
namespace {

/// The errno, or 0.
int bind_any_port(const std::string& kind) {
    const bool is_v4 = kind.starts_with("ipv4");
    const Fd file(socket(is_v4 ? AF_INET : AF_INET6,
                         (kind.ends_with("tcp") ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0));
    sockaddr_storage address{};
    address.ss_family = is_v4 ? AF_INET : AF_INET6;
    return file && bind(file.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
                       0
               ? 0
               : errno;
}

} // namespace

Observations probe_binds(const std::string& cgroup) {
    const auto from_inside = [&] {
        std::string errors;
        if (write_setting("/sys/fs/cgroup" + cgroup + "/cgroup.procs", "0")) {
            for (const std::string& kind : socket_kinds) {
                errors += std::to_string(bind_any_port(kind)) + " ";
            }
        }
        return errors;
    };
    const Strings errors = split(answer_from_child(from_inside, Seconds{20}));
    Observations seen;
    for (std::size_t i = 0; errors.size() == socket_kinds.size() && i < errors.size(); ++i) {
        const auto error = parse_number<int>(errors[i]);
        Observation& observation = seen["bind:" + socket_kinds[i]];
        if (error == 0) {
            observation.answer = Answer::open;
        } else if (error == EPERM || error == EAFNOSUPPORT) {
            observation.answer = error == EPERM ? Answer::closed : Answer::absent;
        }
    }
    return seen;
}

} // namespace stackrig
