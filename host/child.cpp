#include "host/child.hpp"

#include <cstring>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace stackrig {
namespace {

Process fork_process(const std::function<int()>& body, int stop_signal) {
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) {
        throw_errno("fork");
    }
    if (pid == 0) {
        int code = 127;
        try {
            if (prctl(PR_SET_PDEATHSIG, stop_signal) == 0 && getppid() == parent) {
                code = body();
            }
        } catch (const Interrupted& stop) {
            // A child inherits a signal that its parent has caught, and the parent reports it.
            code = 128 + stop.signal;
        } catch (const std::exception& error) {
            // It must not unwind into the parent's frames, whose destructors undo the parent's
            // work.
            write_all(STDERR_FILENO, std::string(error.what()) + "\n");
        }
        _exit(code);
    }
    auto process = Process::open(pid);
    if (!process) {
        const int cause = errno;
        kill(pid, SIGKILL);
        waitpid(pid, nullptr, 0);
        throw_errno("open a pidfd, which needs Linux 5.3", cause);
    }
    return std::move(*process);
}

} // namespace

Exit Exit::from_wait_status(int status) {
    return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)}
                               : Exit{.code = WEXITSTATUS(status)};
}

std::string Exit::text() const {
    if (signal == 0) {
        return "exit " + std::to_string(code);
    }
    const char* name = sigabbrev_np(signal);
    return "killed by SIG" + (name == nullptr ? std::to_string(signal) : std::string(name));
}

Child::Child(const std::function<int()>& body, int stop_signal)
    : stop_signal_(stop_signal), process_(fork_process(body, stop_signal)) {}

Child::~Child() {
    if (!exit_) {
        process_.signal(stop_signal_);
        waitpid(process_.pid(), nullptr, 0);
    }
}

std::optional<Exit> Child::wait(Deadline deadline) {
    if (!exit_ && wait_readable({process_.fd()}, deadline)) {
        int status = 0;
        if (waitpid(process_.pid(), &status, 0) < 0) {
            throw_errno("wait for a child");
        }
        exit_ = Exit::from_wait_status(status);
    }
    return exit_;
}

std::string answer_from_child(const std::function<std::string()>& body, Milliseconds timeout) {
    const Fd file = memory_file();
    Child child([&] { return write_all(file.get(), body()) ? 0 : 1; });
    const auto exit = child.wait(after(timeout));
    if (!exit || !exit->ok()) {
        return exit ? exit->text() : "no answer";
    }
    return read_from_start(file);
}

} // namespace stackrig
