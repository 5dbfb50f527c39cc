#pragma once

#include "host/text.hpp"

#include <chrono>

namespace stackrig {

/// The last `most` messages of this boot in systemd's journal that have all of `fields`, each of
/// which is NAME=VALUE. They come a line each, oldest first. Empty if there is no journal to read.
std::string logged_messages(const Strings& fields, std::size_t most,
                            std::chrono::system_clock::time_point since = {});

} // namespace stackrig
