#pragma once

#include "host/error.hpp"
#include "host/process.hpp"
#include "host/wait.hpp"

#include <csignal>
#include <new>
#include <sys/mman.h>
#include <type_traits>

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
class Child : Uncopyable {
public:
    /// The child exits with what `body` returns, and gets `stop_signal` when it must end.
    explicit Child(const std::function<int()>& body, int stop_signal = SIGKILL);
    ~Child();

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

/// A value that forked children share. A child under a strict filter may make no call at all, and
/// can still report through this.
template <typename Value>
class Shared : Uncopyable {
    static_assert(std::is_trivially_destructible_v<Value>);

public:
    Shared() {
        void* memory =
            mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            throw_errno("map shared memory");
        }
        value_ = new (memory) Value{};
    }
    ~Shared() { munmap(value_, sizeof(Value)); }

    Value* operator->() const { return value_; }
    Value& operator*() const { return *value_; }

private:
    Value* value_;
};

} // namespace stackrig
