#pragma once

#include "host/child.hpp"
#include "host/files.hpp"

namespace stackrig {

/// Collects what programs write to a pipe, in bounded memory: the start and the end are kept.
class Capture {
public:
    enum class Channel { pipe, socket };

    static constexpr std::size_t usual_bytes = 8192;

    explicit Capture(std::size_t kept_bytes = usual_bytes, Channel channel = Channel::pipe);

    [[nodiscard]] int writer() const { return pipe_.write.get(); }
    [[nodiscard]] int reader() const { return pipe_.read.get(); }

    /// Takes what the pipe holds now, and returns it. A flood cannot keep the caller in here.
    std::string drain();
    /// Adds text that came some other way.
    void keep(const std::string& fresh);
    [[nodiscard]] std::string text() const;

private:
    Pipe pipe_;
    std::size_t kept_;
    std::string head_;
    std::string tail_;
    std::size_t total_ = 0;
};

/// A program to run. Its words go to execve as they are, never through a shell.
struct Command {
    Strings words;
    /// NAME=VALUE pairs. If empty, the rig's own environment.
    Strings environment = {};
    fs::path directory = {};
    /// More of the environment, which goes into no unit's properties and no journal.
    Strings secrets = {};
};

/// Words that run the command in its environment, whatever the caller's is.
Strings with_environment(const Command& command);
/// The command's own words again, to show.
Strings without_environment(const Strings& words);

/// The descriptors that become a program's standard streams. -1 is /dev/null.
struct Streams {
    int in = -1;
    int out = -1;
    int err = -1;
};

/// A command made ready for execve, so that a confined child needs to make no other call.
class Executable : Uncopyable {
public:
    explicit Executable(Command command);

    /// In the child: takes the streams, enters the directory and resets signals.
    void enter(const Streams& streams) const;
    /// Returns only if it fails, with errno set.
    void exec() const;

private:
    Command command_;
    fs::path program_;
    std::vector<char*> words_;
    std::vector<char*> environment_;
};

/// The body of a Child that becomes `command`, out of reach of the terminal's Ctrl-C.
std::function<int()> becoming(const Command& command, const Streams& streams);

struct Finished {
    /// Nothing if it was killed for taking too long.
    std::optional<Exit> exit;
    std::string out;
    std::string err;

    [[nodiscard]] bool ok() const { return exit && exit->ok(); }
    /// How it ended and its last words, for a message.
    [[nodiscard]] std::string complaint() const;
};

/// `meanwhile` is called at least ten times a second.
Finished run(const Command& command, Milliseconds timeout = Seconds{120}, int input = -1,
             const std::function<void()>& meanwhile = {});

/// Returns the output. Throws Error if the command fails.
std::string run_or_throw(const Command& command, Milliseconds timeout = Seconds{120});

} // namespace stackrig
