// Which part of a failed program's output is worth quoting.
#include "host/text.hpp"

#include <algorithm>

namespace stackrig {
namespace {

/// Whether a usage text or a dump of stacks and registers begins here. The reason comes before
/// either, or else on a line of its own at the end.
bool starts_a_dump(const std::string& line) {
    static const Strings starts{"usage:",         "usage of ", "name:",       "goroutine ",
                                "runtime stack:", "pc=0x",     "traceback (", "stack backtrace:",
                                "note: run with", "\tat ",     "    at "};
    return starts_with_any(lower_case(line), starts) || contains(line, " [flags]");
}

bool holds_any(const std::string& line, const Strings& words) {
    const std::string lower = lower_case(line);
    return std::ranges::any_of(words,
                               [&](const std::string& word) { return contains(lower, word); });
}

bool is_fatal(const std::string& line) {
    return holds_any(line, {"fatal", "panic"});
}

/// A stack's frames and a usage text's options have such words too, but not in this form.
bool is_an_error(const std::string& line) {
    return line.find_first_of(" \t") != 0 && (contains(line, ": ") || contains(line, "level=")) &&
           (is_fatal(line) || holds_any(line, {"error", "exception", "fail", "denied", "cannot",
                                               "can't", "not permitted", "no such", "invalid"}));
}

Strings without_dump(const Strings& lines) {
    const auto dump = std::ranges::find_if(lines, starts_a_dump);
    Strings kept(lines.begin(), dump);
    const auto before_dump = std::make_reverse_iterator(dump);
    if (const auto last = std::find_if(lines.rbegin(), before_dump, is_an_error);
        last != before_dump) {
        kept.push_back(*last);
    } else if (kept.empty()) {
        kept.push_back(lines.front().starts_with("Traceback") ? lines.back() : lines.front());
    }
    return kept;
}

/// Of `time="..." level=error msg="TEXT"`, as Go's programs log, the text.
std::string message_of(const std::string& line) {
    const std::string key = " msg=\"";
    const std::size_t at = line.find(key);
    if (!line.starts_with("time=") || at == std::string::npos) {
        return line;
    }
    std::string text = trim(line.substr(at + key.size()));
    if (text.ends_with('"')) {
        text.pop_back();
    }
    return text;
}

std::string on_one_line(Strings::const_iterator first, Strings::const_iterator last) {
    Strings words;
    for (; first != last; ++first) {
        append(words, split(message_of(*first)));
    }
    return join(words, " ");
}

std::string head_of(const std::string& line, std::size_t length) {
    const std::size_t blank = line.rfind(' ', length);
    return line.substr(0, blank != std::string::npos && blank > length / 2 ? blank : length);
}

std::string tail_of(const std::string& line, std::size_t length) {
    const std::size_t cut = line.size() - length;
    const std::size_t blank = line.find(' ', cut);
    return line.substr(blank < cut + (length / 2) ? blank + 1 : cut);
}

} // namespace

std::string last_words(std::string_view output, std::size_t longest) {
    Strings lines = split(output, "\r\n");
    if (const std::string whole = on_one_line(lines.begin(), lines.end());
        whole.size() <= longest) {
        return printable(whole);
    }
    lines = without_dump(lines);
    if (const std::string whole = on_one_line(lines.begin(), lines.end());
        whole.size() <= longest) {
        return printable(whole);
    }

    // Of the errors near the end, the first is the cause, and the rest are its callers giving up.
    constexpr std::ptrdiff_t near = 10;
    const auto recent = lines.end() - std::min(near, std::ssize(lines));
    auto first = std::find_if(recent, lines.end(), [](const std::string& line) {
        return is_an_error(line) && is_fatal(line);
    });
    first = first == lines.end() ? std::find_if(recent, lines.end(), is_an_error) : first;
    if (first == lines.end() && lines.size() > 1) {
        return printable("..." + tail_of(on_one_line(lines.begin(), lines.end()), longest));
    }
    first = first == lines.end() ? lines.begin() : first;
    const std::string rest = on_one_line(first, lines.end());
    if (rest.size() <= longest) {
        return printable(rest);
    }
    // A chain of errors on one line has its cause at the end, so both ends are kept.
    const std::size_t own = on_one_line(first, first + 1).size();
    const std::string head = head_of(rest, own < longest ? own : longest * 3 / 8);
    return printable(head + " ... " + tail_of(rest, longest - head.size()));
}

} // namespace stackrig
