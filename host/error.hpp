#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <tl/expected.hpp>

namespace stackrig {

/// A base for what owns a resource, or is used through a pointer.
class Uncopyable {
public:
    Uncopyable() = default;
    Uncopyable(const Uncopyable&) = delete;
    Uncopyable& operator=(const Uncopyable&) = delete;
};

/// The rig could not do its job. A broken engine is a result, and never one of these.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// The user's arguments or files are wrong.
struct InputError : Error {
    using Error::Error;
};

/// This host lacks the program that reads a file, and another host may have it.
struct MissingTool : Error {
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

/// A value, or else why there is none, in words for the user. With no value to give, it says
/// whether something can be done. The rig's own failures are exceptions, and never one of these.
template <typename Value = void>
using Expected = tl::expected<Value, std::string>;

inline tl::unexpected<std::string> because(std::string reason) {
    return tl::make_unexpected(std::move(reason));
}

inline Expected<> require(bool condition, std::string otherwise) {
    return condition ? Expected<>() : because(std::move(otherwise));
}

} // namespace stackrig
