#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stackrig {

using Strings = std::vector<std::string>;

/// The parts of `text` between any of `separators`. Empty parts are dropped.
Strings split(std::string_view text, std::string_view separators = " \t\r\n");
std::string trim(std::string_view text);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::string upper_case(std::string text);
std::string lower_case(std::string text);

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

bool starts_with_any(std::string_view text, const Strings& starts);

/// `name`, or else the first of "NAME #2", "NAME #3" and so on that is not taken.
std::string unused_name(const std::string& name,
                        const std::function<bool(const std::string&)>& taken);

template <typename Range>
std::string join(const Range& parts, std::string_view separator) {
    std::string text;
    std::string_view before;
    for (const auto& part : parts) {
        text.append(before).append(part);
        before = separator;
    }
    return text;
}

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
    for (const auto& each : range) {
        if (each == value) {
            return true;
        }
    }
    return false;
}

template <typename List>
void append(List& list, const List& more) {
    list.insert(list.end(), more.begin(), more.end());
}

template <typename Value>
void add_once(std::vector<Value>& list, const Value& value) {
    if (!has(list, value)) {
        list.push_back(value);
    }
}

template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
    Number value{};
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(&*text.begin(), last, value, base);
    return error == std::errc{} && end == last ? std::optional(value) : std::nullopt;
}

/// "unknown KIND 'NAME'; did you mean 'NEAREST'?"
std::string unknown_name(std::string_view kind, std::string_view name, const Strings& valid);

/// "a, b, c and 5 more"
std::string first_few(const Strings& names, std::size_t count = 6);

std::string shell_quote(std::string_view word);
std::string shell_line(const Strings& words);

/// `text` as valid UTF-8, with control characters but newline and tab spelt as \xNN, so that an
/// engine's output cannot drive a terminal or break a document.
std::string printable(std::string_view text);

/// What a failed program gave as its reason, on one line, for a message. That is the end of its
/// output, less any usage text or stack trace, and with the first of its last errors.
std::string last_words(std::string_view output, std::size_t longest = 300);

std::string random_hex(std::size_t digits);

} // namespace stackrig
