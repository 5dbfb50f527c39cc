#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace stackrig {

namespace fs = std::filesystem;

/// A descriptor that closes itself.
class Fd {
public:
    Fd() = default;
    explicit Fd(int number) : number_(number) {}
    Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    Fd(const Fd&) = delete;
    Fd& operator=(const Fd&) = delete;
    ~Fd() { close(); }

    [[nodiscard]] int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }
    void close();

private:
    int number_ = -1;
};

struct Pipe {
    Pipe();
    /// One whose reading end is a terminal, for programs that take input from nothing else.
    static Pipe to_terminal();
    /// One made of stream sockets, as the journal gives a service for its output.
    static Pipe of_sockets();
    Fd read;
    Fd write;
};

Fd open_or_throw(const fs::path& path, int flags, mode_t mode = 0600);

/// A file in memory that holds `content`, positioned at its start.
Fd memory_file(std::string_view content = {});

/// All that a file holds, such as one that a child has filled.
std::string read_from_start(const Fd& file);

/// False, with errno set, if a write fails.
bool write_all(int fd, std::string_view data);

/// Appends the rest of `fd` to `text`. False, with errno set, if a read fails or `limit` is passed.
bool read_all(int fd, std::string& text, std::size_t limit = std::string::npos);

} // namespace stackrig
