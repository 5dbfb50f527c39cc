#pragma once

#include "host/error.hpp"
#include "host/text.hpp"
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

/// A folder that only its owner can enter, and that goes with this object.
class TemporaryFolder : Uncopyable {
public:
    TemporaryFolder();
    ~TemporaryFolder();

    [[nodiscard]] const fs::path& path() const { return path_; }

private:
    fs::path path_;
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

/// Nothing, with errno set, if the file cannot be read.
std::optional<std::string> read_file(const fs::path& path);

inline std::string read_or_empty(const fs::path& path) {
    return read_file(path).value_or("");
}

/// The value in a file of the kernel's, without its line end. Empty if it cannot be read.
inline std::string read_setting(const fs::path& path) {
    return trim(read_or_empty(path));
}

/// Reads a file that the user named. Throws InputError.
std::string read_input(const fs::path& path);

/// Reads a small file that an engine may have made, following no link and waiting on no pipe.
std::optional<std::string> read_untrusted(const fs::path& path);

/// Makes a new file, and refuses one that exists, since an engine may have planted a link there.
Fd create_file(const fs::path& path, std::string_view content, mode_t mode = 0644);

/// After a crash, `path` holds all of `content` or is as it was.
void write_durably(const fs::path& path, std::string_view content, mode_t mode = 0644);

/// Where write_durably keeps its work until it is whole.
fs::path draft_of(const fs::path& path);

/// Writes to a file of the kernel's. False, with errno set, if the kernel refuses.
bool write_setting(const fs::path& path, std::string_view value);

void sync_directory(const fs::path& path);

/// True for a dangling link too.
bool is_present(const fs::path& path);

/// In order of name. Empty if the directory cannot be read.
std::vector<fs::path> list_directory(const fs::path& path);

/// Searches PATH and the sbin folders, unless `name` holds a slash.
std::optional<fs::path> find_program(const std::string& name);

std::string environment_variable(const char* name);

} // namespace stackrig
