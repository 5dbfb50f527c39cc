#pragma once

#include <string>
#include <tl/expected.hpp>

namespace stackrig {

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
