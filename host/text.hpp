#pragma once

#include <algorithm>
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
std::string without_digits(std::string text);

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
    return std::ranges::any_of(range, [&](const auto& each) { return each == value; });
}

/// What `change` gives for each item.
template <typename Range, typename Change>
auto mapped(const Range& range, const Change& change) {
    std::vector<std::remove_cvref_t<decltype(std::invoke(change, *std::begin(range)))>> all;
    std::ranges::transform(range, std::back_inserter(all), change);
    return all;
}

/// The items that are `wanted`.
template <typename List, typename Wanted>
List filtered(const List& list, const Wanted& wanted) {
    List kept;
    std::ranges::copy_if(list, std::inserter(kept, kept.end()), wanted);
    return kept;
}

/// The first item whose `field` has that value, or null.
template <typename Range, typename Value, typename Field>
auto* first_with(Range& range, const Value& value, const Field& field) {
    const auto found = std::ranges::find(range, value, field);
    return found == std::ranges::end(range) ? nullptr : &*found;
}

/// The first item that is `wanted`, or null.
template <typename Range, typename Wanted>
auto* first_that(Range& range, const Wanted& wanted) {
    return first_with(range, true, wanted);
}

template <typename List>
void append(List& list, const List& more) {
    list.insert(list.end(), more.begin(), more.end());
}

inline Strings with(Strings words, const Strings& more) {
    append(words, more);
    return words;
}

template <typename Value>
void add_once(std::vector<Value>& list, const Value& value) {
    if (!has(list, value)) {
        list.push_back(value);
    }
}

/// The values that `of` gives, each once, in the order in which they first come.
template <typename Range, typename Of>
auto distinct(const Range& range, const Of& of) {
    decltype(mapped(range, of)) values;
    for (const auto& each : range) {
        add_once(values, std::invoke(of, each));
    }
    return values;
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

/// As in a URL. Letters, digits and the `plain` marks stay as they are.
std::string percent_encoded(std::string_view text, std::string_view plain);

std::string shell_quote(std::string_view word);
std::string shell_line(const Strings& words);

/// `text` as valid UTF-8, with control characters but newline and tab spelt as \xNN, so that an
/// engine's output cannot drive a terminal or break a document.
std::string printable(std::string_view text);

/// What a failed program gave as its reason, on one line, for a message. That is the end of its
/// output, less any usage text or stack trace, and with the first of its last errors.
std::string last_words(std::string_view output, std::size_t longest = 300);

std::string random_hex(std::size_t digits);

/// A visitor made of lambdas. std::visit refuses one that misses an alternative.
template <typename... Lambdas>
struct Overloaded : Lambdas... {
    using Lambdas::operator()...;
};

template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

} // namespace stackrig
