#include "host/command.hpp"

#include "host/capture.hpp"
#include "host/error.hpp"
#include "host/files.hpp"

#include <algorithm>
#include <array>
#include <fcntl.h>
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

Finished run(const Command& command, Milliseconds timeout, int input) {
    const Deadline deadline = after(timeout);
    Capture out(4U << 20U);
    Capture err;
    Child child(becoming(command, {.in = input, .out = out.writer(), .err = err.writer()}));
    std::optional<Exit> exit;
    while (!exit && Clock::now() < deadline) {
        wait_readable({out.reader(), err.reader(), child.process().fd()}, deadline);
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
