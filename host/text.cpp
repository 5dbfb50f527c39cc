#include "host/text.hpp"

#include <fmt/format.h>
#include <numeric>
#include <random>

namespace stackrig {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t swap = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({swap, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

/// The length of the printable UTF-8 character that starts `text`, or 0.
std::size_t character_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) {
        return (lead >= 0x20 && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
    }
    const std::size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
    if (lead < 0xc2 || lead > 0xf4 || text.size() < length) {
        return 0;
    }
    unsigned code = lead & (0x7fU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto byte = static_cast<unsigned char>(next);
        if ((byte & 0xc0U) != 0x80) {
            return 0;
        }
        code = (code << 6U) | (byte & 0x3fU);
    }
    const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    const bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    return code < 0xa0 || code > 0x10ffff || overlong || reserved ? 0 : length;
}

} // namespace

Strings split(std::string_view text, std::string_view separators) {
    Strings parts;
    for (auto start = text.find_first_not_of(separators); start != std::string_view::npos;) {
        const auto end = text.find_first_of(separators, start);
        parts.emplace_back(text.substr(start, end - start));
        start = text.find_first_not_of(separators, end);
    }
    return parts;
}

std::string trim(std::string_view text) {
    constexpr std::string_view blanks{" \t\r\n\0", 5};
    const auto start = text.find_first_not_of(blanks);
    if (start == std::string_view::npos) {
        return {};
    }
    return std::string(text.substr(start, text.find_last_not_of(blanks) - start + 1));
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
    for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
    }
    return text;
}

std::string upper_case(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
    return text;
}

std::string without_digits(std::string text) {
    std::erase_if(text, [](char each) { return each >= '0' && each <= '9'; });
    return text;
}

std::string lower_case(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    return text;
}

bool starts_with_any(std::string_view text, const Strings& starts) {
    return std::ranges::any_of(starts,
                               [&](const std::string& each) { return text.starts_with(each); });
}

std::string unused_name(const std::string& name,
                        const std::function<bool(const std::string&)>& taken) {
    std::string unused = name;
    for (int copy = 2; taken(unused); ++copy) {
        unused = name + " #" + std::to_string(copy);
    }
    return unused;
}

std::string unknown_name(std::string_view kind, std::string_view name, const Strings& valid) {
    const std::string_view shown = name.substr(0, 80);
    const auto nearest = std::ranges::min_element(valid, {}, [&](const std::string& each) {
        return edit_distance(lower_case(std::string(shown)), lower_case(each));
    });
    if (nearest == valid.end()) {
        return fmt::format("unknown {} '{}'; none is valid here, so remove it", kind, shown);
    }
    return fmt::format("unknown {} '{}'; did you mean '{}'?", kind, shown, *nearest);
}

std::string first_few(const Strings& names, std::size_t count) {
    if (names.size() <= count) {
        return join(names, ", ");
    }
    const Strings few(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(count));
    return fmt::format("{} and {} more", join(few, ", "), names.size() - count);
}

std::string percent_encoded(std::string_view text, std::string_view plain) {
    return join(mapped(text,
                       [&](char letter) {
                           const auto byte = static_cast<unsigned char>(letter);
                           return std::isalnum(byte) != 0 || contains(plain, {&letter, 1})
                                      ? std::string(1, letter)
                                      : fmt::format("%{:02X}", byte);
                       }),
                "");
}

std::string shell_quote(std::string_view word) {
    // With no dash before it, a word that holds = could be taken for an assignment.
    const char* marks = word.starts_with('-') ? "_-./:,+@=" : "_-./:,+@";
    const bool plain = !word.empty() && std::ranges::all_of(word, [&](unsigned char c) {
        return std::isalnum(c) != 0 || contains(marks, std::string(1, static_cast<char>(c)));
    });
    return plain ? std::string(word) : "'" + replace_all(std::string(word), "'", R"('\'')") + "'";
}

std::string shell_line(const Strings& words) {
    return join(mapped(words, shell_quote), " ");
}

std::string printable(std::string_view text) {
    std::string safe;
    while (!text.empty()) {
        const std::size_t length = character_length(text);
        if (length == 0) {
            safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        }
        safe += text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return safe;
}

std::string random_hex(std::size_t digits) {
    std::random_device source;
    std::string text;
    while (text.size() < digits) {
        text += fmt::format("{:08x}", source());
    }
    return text.substr(0, digits);
}

} // namespace stackrig
