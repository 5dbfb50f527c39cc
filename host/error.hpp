#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace stackrig {

/// The rig could not do its job. A broken engine is a result, and never one of these.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// The user's arguments or files are wrong.
struct InputError : Error {
    using Error::Error;
};

/// The host is not as the rig found it.
struct UndoError : Error {
    using Error::Error;
};

/// A signal asked the rig to stop. It is no Error, so that no handler takes it for a result.
struct Interrupted : std::exception {
    explicit Interrupted(int number) : signal(number) {}
    int signal;
};

inline std::string errno_text(int number = errno) {
    return std::generic_category().message(number);
}

[[noreturn]] inline void throw_errno(const std::string& what, int number = errno) {
    throw Error("cannot " + what + ": " + errno_text(number));
}

} // namespace stackrig
