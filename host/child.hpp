#pragma once

#include "host/process.hpp"
#include "host/wait.hpp"

#include <csignal>

namespace stackrig {

/// How a process ended.
struct Exit {
    int code = 0;
    int signal = 0;

    static Exit from_wait_status(int status);
    [[nodiscard]] bool ok() const { return code == 0 && signal == 0; }
    [[nodiscard]] std::string text() const;
};

/// A forked child. It ends with this object, or with the rig if that is killed.
class Child {
public:
    /// The child exits with what `body` returns, and gets `stop_signal` when it must end.
    explicit Child(const std::function<int()>& body, int stop_signal = SIGKILL);
    ~Child();
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;

    [[nodiscard]] const Process& process() const { return process_; }
    /// Nothing if it still runs at the deadline.
    std::optional<Exit> wait(Deadline deadline);

private:
    int stop_signal_;
    Process process_;
    std::optional<Exit> exit_;
};

/// Runs `body` in a child, which may change itself freely, and returns the text that it makes.
/// If the child dies or hangs first, the text says so.
std::string answer_from_child(const std::function<std::string()>& body, Milliseconds timeout);

} // namespace stackrig
