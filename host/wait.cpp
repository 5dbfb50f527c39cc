#include "host/wait.hpp"

#include "host/error.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <poll.h>

namespace stackrig {
namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP};

volatile std::sig_atomic_t caught = 0;
volatile std::sig_atomic_t heard = 0;
int blockers = 0;

extern "C" void note_signal(int number) {
    caught = number;
    heard = heard + 1;
}

/// Holds stop signals back between the look at `caught` and ppoll, so that none is missed.
class SignalsHeld : Uncopyable {
public:
    SignalsHeld() {
        sigset_t held;
        sigemptyset(&held);
        for (const int number : stop_signals) {
            sigaddset(&held, number);
        }
        sigprocmask(SIG_BLOCK, &held, &before_);
    }
    ~SignalsHeld() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

    [[nodiscard]] const sigset_t* before() const { return &before_; }

private:
    sigset_t before_{};
};

} // namespace

void catch_stop_signals() {
    struct sigaction action{};
    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;
    for (const int number : stop_signals) {
        sigaction(number, &action, nullptr);
    }
    std::signal(SIGPIPE, SIG_IGN);
}

void reset_signals() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT}) {
        std::signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::optional<int> caught_signal() {
    return caught == 0 ? std::nullopt : std::optional(int{caught});
}

void throw_if_interrupted() {
    if (caught != 0 && blockers == 0) {
        throw Interrupted(caught);
    }
}

int stop_signals_heard() {
    return heard;
}

SignalBlocker::SignalBlocker() {
    ++blockers;
}

SignalBlocker::~SignalBlocker() {
    --blockers;
}

bool wait_readable(const std::vector<int>& fds, Deadline deadline) {
    std::vector<pollfd> polled;
    polled.reserve(fds.size());
    for (const int fd : fds) {
        polled.push_back({.fd = fd, .events = POLLIN, .revents = 0});
    }
    const SignalsHeld held;
    while (true) {
        throw_if_interrupted();
        const auto left = std::max(deadline - Clock::now(), Clock::duration::zero());
        const auto whole = std::chrono::duration_cast<Seconds>(left);
        const timespec timeout{.tv_sec = whole.count(), .tv_nsec = (left - whole).count()};
        const int ready = ppoll(polled.data(), polled.size(), &timeout, held.before());
        if (ready >= 0) {
            return ready > 0;
        }
        if (errno != EINTR) {
            throw_errno("wait");
        }
    }
}

bool wait_until(const std::function<bool()>& condition, Deadline deadline) {
    for (Milliseconds pause{1}; !condition(); pause = std::min(pause * 2, Milliseconds{100})) {
        if (Clock::now() >= deadline) {
            return false;
        }
        wait_readable({}, std::min(deadline, after(pause)));
    }
    return true;
}

} // namespace stackrig
