// Opening and reading files, and making temporary directories.
#pragma once

#include "probe/report.hpp"

namespace probe {

using Status = struct stat;

Result open_to_read(const char* path);
Result read_status(const char* path, Status& status);

// Opens a path as the probed call. A filter that refuses openat itself says nothing about the
// path, which another call might open, so that ends the probe as unknown.
Outcome try_open(const char* path, int flags, Result* descriptor = nullptr);
// Looks a path up as the probed call, with the same care.
Outcome try_status(const char* path, Status& status);
// Asks whether the effective IDs and capabilities permit an access, and opens nothing.
Outcome try_access(const char* path, int mode);

class Lines {
public:
    explicit Lines(Result file) : file_(file), last_read_(file) {}
    const Text* next();
    // The failure that cut the file short, if there was one.
    Result status() const { return last_read_; }

private:
    Result file_;
    Result last_read_;
    Word position_ = 0;
    Word size_ = 0;
    std::array<char, 4096> buffer_;
    Text line_;
};

// Lists a directory, without the names that start with a dot.
class Directory {
public:
    explicit Directory(const char* path);
    // Returns the whole path of the next entry, or null.
    const char* next();
    const char* name() const { return name_; }
    // Says whether the listing was whole. One that was not may hide something that is open.
    Outcome completeness() const;

private:
    const char* directory_;
    const char* name_ = nullptr;
    Result file_;
    Result last_read_;
    Word position_ = 0;
    alignas(8) std::array<char, 4096> buffer_;
    Text path_;
};

// A probe's temporary directory. The parent has it removed, since the child may be killed.

// The only names that a probe may make there.
inline constexpr const char* first_file = "a";
inline constexpr const char* second_file = "b";
inline constexpr const char* third_file = "c";

// Makes the directory and changes into it. With no parent, it takes the first usual one that works.
Result enter_scratch(const char* only_parent = nullptr);
void remove_scratch(const char* directory);

} // namespace probe
