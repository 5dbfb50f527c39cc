#pragma once

#include "host/text.hpp"

#include <functional>
#include <map>

namespace stackrig::test {

struct Parser {
    /// Reads any bytes, and uses what it gets. Anything but InputError is a bug.
    std::function<void(const std::string&)> read;
    /// Good input, to start from.
    Strings seeds;
};

/// Each parser that we wrote, by name. The fuzzer and the property tests share them.
const std::map<std::string, Parser>& parsers();

} // namespace stackrig::test
