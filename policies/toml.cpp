// The one file that includes toml++, which is slow to compile.
#include "host/error.hpp"
#include "policies/document.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <sstream>

// On some bad input, such as `[=`, toml++ 3.3 fails an assertion just before it would report the
// error. Under NDEBUG the assertion becomes an assumption, which is worse.
#undef NDEBUG
#define TOML_ASSERT(expression) static_assert(true)
#include <toml++/toml.h>

namespace stackrig {
namespace {

/// toml++ bounds the nesting of values, but recurses once for each part of a dotted key.
void check_size(std::string_view text, const std::string& file) {
    constexpr std::size_t largest = 4U << 20U;
    constexpr int most_dots = 1000;
    if (text.size() > largest) {
        throw InputError(file + ":1: the file is over 4 MiB; is it the one that you meant?");
    }
    int line = 1;
    int dots = 0;
    for (const char letter : text) {
        line += letter == '\n' ? 1 : 0;
        dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
        if (dots > most_dots) {
            throw InputError(
                fmt::format("{}:{}: over {} dots on a line; split it", file, line, most_dots));
        }
    }
}

toml::table parse(std::string_view text, const std::string& file) {
    check_size(text, file);
    try {
        return toml::parse(text);
    } catch (const toml::parse_error& error) {
        throw InputError(fmt::format("{}:{}: {}; mend it so that it is TOML, saved as UTF-8", file,
                                     std::max(error.source().begin.line, 1U), error.description()));
    }
}

Node convert(const toml::node& node, const std::string& key, const std::string& file) {
    const std::string place = fmt::format("{}:{}", file, std::max(node.source().begin.line, 1U));
    Node::Value value;
    if (const auto* table = node.as_table()) {
        std::vector<std::pair<std::string, const toml::node*>> written;
        for (const auto& [name, member] : *table) {
            written.emplace_back(name.str(), &member);
        }
        std::ranges::stable_sort(written, {},
                                 [](const auto& each) { return each.second->source().begin.line; });
        auto& members = value.emplace<Node::Table>().members;
        for (const auto& [name, member] : written) {
            members.push_back(convert(*member, name, file));
        }
    } else if (const auto* array = node.as_array()) {
        auto& items = value.emplace<std::vector<Node>>();
        for (const toml::node& item : *array) {
            items.push_back(convert(item, key, file));
        }
    } else if (const auto* text = node.as_string()) {
        if (text->get().find('\0') != std::string::npos) {
            throw InputError(place +
                             ": a string holds a NUL, which no command can take; remove it");
        }
        value = text->get();
    } else if (const auto* number = node.as_integer()) {
        value = number->get();
    } else if (const auto* flag = node.as_boolean()) {
        value = flag->get();
    }
    return {place, key, std::move(value)};
}

void merge(toml::table& base, const toml::table& overlay) {
    for (const auto& [key, value] : overlay) {
        auto* inner = base.get_as<toml::table>(key.str());
        if (inner != nullptr && value.is_table()) {
            merge(*inner, *value.as_table());
        } else {
            base.insert_or_assign(key.str(), value);
        }
    }
}

} // namespace

Node parse_toml(std::string_view text, const std::string& file) {
    return convert(parse(text, file), "", file);
}

std::string overlay_toml(std::string_view text, const std::string& file, std::string_view overlay) {
    toml::table table = parse(text, file);
    merge(table, parse(overlay, "the rig's settings"));
    std::ostringstream out;
    out << table << "\n";
    return out.str();
}

} // namespace stackrig
