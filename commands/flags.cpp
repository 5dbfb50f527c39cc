#include "commands/flags.hpp"

#include "host/text.hpp"

#include <fmt/format.h>

namespace stackrig {
namespace {

Strings values_of(const Flag& flag) {
    return std::visit(Overloaded{[](Strings* list) { return *list; },
                                 [](auto* value) { return Strings{fmt::format("{}", *value)}; }},
                      flag.target);
}

std::string with_path_there(const Flag& flag, const std::string& value, const PathMap& there) {
    if (!there || flag.path == Path::none) {
        return value;
    }
    const auto start = flag.path == Path::after_name ? value.find('=') + 1 : 0;
    return value.substr(0, start) + there(value.substr(start));
}

} // namespace

Strings spell_flags(const FlagTable& flags, const FlagTable& defaults, Reach reach,
                    const PathMap& there) {
    Strings words;
    for (auto usual = defaults.begin(); const Flag& flag : flags) {
        const Strings values = values_of(flag);
        const bool changed = values != values_of(*usual++);
        if (flag.reach < reach || !flag.spelt.value_or(changed)) {
            continue;
        }
        if (std::holds_alternative<bool*>(flag.target)) {
            words.push_back(flag.name);
        } else if (flag.name == command_flag) {
            words.push_back(flag.name);
            append(words, values);
        } else {
            for (const std::string& value : values) {
                // Joined by =, a value that starts with a dash stays a value.
                if (!value.empty()) {
                    words.push_back(flag.name + "=" + with_path_there(flag, value, there));
                }
            }
        }
    }
    return words;
}

} // namespace stackrig
