#include "host/command.hpp"

#include "host/error.hpp"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace stackrig {
namespace {

std::vector<char*> pointers_to(Strings& strings) {
    std::vector<char*> pointers;
    for (std::string& each : strings) {
        pointers.push_back(each.data());
    }
    pointers.push_back(nullptr);
    return pointers;
}

} // namespace

Capture::Capture(std::size_t kept_bytes, Channel channel)
    : pipe_(channel == Channel::pipe ? Pipe() : Pipe::of_sockets()), kept_(kept_bytes / 2) {
    fcntl(reader(), F_SETFL, O_NONBLOCK);
    // A sandbox whose root is not the host's must be able to open /dev/stdout, as it could before.
    fchmod(writer(), 0666);
}

std::string Capture::drain() {
    int waiting = 0;
    if (ioctl(reader(), FIONREAD, &waiting) != 0 || waiting == 0) {
        return {};
    }
    std::string fresh(static_cast<std::size_t>(waiting), '\0');
    const ssize_t count = read(reader(), fresh.data(), fresh.size());
    fresh.resize(count < 0 ? 0 : static_cast<std::size_t>(count));

    keep(fresh);
    return fresh;
}

void Capture::keep(const std::string& fresh) {
    total_ += fresh.size();
    const std::size_t for_head = std::min(kept_ - head_.size(), fresh.size());
    head_.append(fresh, 0, for_head);
    tail_.append(fresh, for_head);
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kept_));
}

std::string Capture::text() const {
    const std::size_t dropped = total_ - head_.size() - tail_.size();
    return head_ + (dropped == 0 ? "" : fmt::format("\n[{} bytes left out]\n", dropped)) + tail_;
}

Strings with_environment(const Command& command) {
    Strings words{"env", "-i"};
    append(words, command.environment);
    append(words, command.words);
    return words;
}

Strings without_environment(const Strings& words) {
    if (words.size() < 2 || words[0] != "env" || words[1] != "-i") {
        return words;
    }
    return {std::find_if(words.begin() + 2, words.end(),
                         [](const std::string& word) { return !contains(word, "="); }),
            words.end()};
}

Executable::Executable(Command command)
    : command_(std::move(command)),
      program_(find_program(command_.words.at(0)).value_or(command_.words[0])),
      words_(pointers_to(command_.words)) {
    append(command_.environment, command_.secrets);
    environment_ = pointers_to(command_.environment);
}

void Executable::enter(const Streams& streams) const {
    // Copies come first, since one stream may be given as another's number.
    std::array sources{streams.in, streams.out, streams.err};
    const Fd null = open_or_throw("/dev/null", O_RDWR);
    for (int& source : sources) {
        source = fcntl(source < 0 ? null.get() : source, F_DUPFD_CLOEXEC, 3);
    }
    for (int target = 0; const int source : sources) {
        if (dup2(source, target++) < 0) {
            throw_errno("pass on a stream");
        }
    }
    close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    if (!command_.directory.empty() && chdir(command_.directory.c_str()) != 0) {
        throw_errno("enter " + command_.directory.string());
    }
    reset_signals();
}

void Executable::exec() const {
    execve(program_.c_str(), words_.data(),
           command_.environment.empty() ? environ : environment_.data());
}

std::function<int()> becoming(const Command& command, const Streams& streams) {
    return [command, streams]() -> int {
        const Executable executable(command);
        setsid();
        executable.enter(streams);
        executable.exec();
        throw_errno("run " + command.words[0]);
    };
}

std::string Finished::complaint() const {
    const std::string words = last_words(trim(err).empty() ? out : err);
    return (exit ? exit->text() : "timed out") + (words.empty() ? "" : ": " + words);
}

Finished run(const Command& command, Milliseconds timeout, int input,
             const std::function<void()>& meanwhile) {
    const Deadline deadline = after(timeout);
    Capture out(4U << 20U);
    Capture err;
    Child child(becoming(command, {.in = input, .out = out.writer(), .err = err.writer()}));
    std::optional<Exit> exit;
    while (!exit && Clock::now() < deadline) {
        wait_readable({out.reader(), err.reader(), child.process().fd()},
                      meanwhile ? std::min(deadline, after(Milliseconds{100})) : deadline);
        if (meanwhile) {
            meanwhile();
        }
        exit = child.wait(Clock::now());
        out.drain();
        err.drain();
    }
    if (!exit) {
        // The child is not yet reaped, so its process group cannot be anyone else's.
        kill(-child.process().pid(), SIGKILL);
    }
    return {.exit = exit, .out = out.text(), .err = err.text()};
}

std::string run_or_throw(const Command& command, Milliseconds timeout) {
    const Finished finished = run(command, timeout);
    if (!finished.ok()) {
        throw Error("`" + shell_line(command.words) + "` failed with " + finished.complaint());
    }
    return finished.out;
}

} // namespace stackrig
