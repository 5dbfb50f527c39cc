#include "probe/gate.hpp"

#include "probe/system.hpp"

namespace probe {

void wait_at_gate(const char* const* words) {
    const char* const* command = words + 1;
    const char* const* environment = command;
    while (*environment++ != nullptr) {
    }
    const char* path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    for (const char* const* variable = environment; *variable != nullptr; ++variable) {
        path = after(*variable, "PATH=") == nullptr ? path : after(*variable, "PATH=");
    }
    Result result = sys(__NR_openat, AT_FDCWD, words[0], O_RDONLY | O_CLOEXEC);
    if (result.ok() && contains(command[0], "/")) {
        result = sys(__NR_execve, command[0], command, environment);
    }
    Text file;
    for (bool searches = result.ok(); searches; searches = *path++ != 0) {
        if (*path == ':' || *path == 0) {
            result = sys(__NR_execve, file.add('/').add(command[0]).c_str(), command, environment);
            file.clear();
        } else {
            file.add(*path);
        }
    }
    print_line(Text("cannot run ").add(command[0]).add(": errno ").add_decimal(result.error()), 2);
    exit_process(127);
}

} // namespace probe
