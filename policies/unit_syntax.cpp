#include "policies/unit_syntax.hpp"

#include "host/error.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <sstream>

namespace stackrig {
namespace {

bool is_continued(std::string_view line) {
    const auto other = line.find_last_not_of('\\');
    return (line.size() - (other == std::string::npos ? 0 : other + 1)) % 2 == 1;
}

class UnitReader {
public:
    void take(const std::string& line, const std::string& place) {
        Assignment next{.section = section_, .key = {}, .value = {}, .place = place};
        if (line != printable(line)) {
            next.fail("the line holds a control character, or is not UTF-8; save it as UTF-8");
        }
        if (line.starts_with('[') && line.ends_with(']')) {
            section_ = line.substr(1, line.size() - 2);
            if (!has(sections, section_) && !section_.starts_with("X-")) {
                next.fail(unknown_name("section", section_, sections));
            }
            return;
        }
        const auto equals = line.find('=');
        next.key = trim(line.substr(0, equals));
        if (equals == std::string::npos || next.key.empty() ||
            !std::ranges::all_of(next.key, [](unsigned char letter) {
                return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
            })) {
            next.fail("this is no KEY=VALUE; if it continues a line, end that with a backslash, "
                      "and no blank after it");
        }
        if (section_.empty()) {
            next.fail("systemd ignores what is in no section; put [Service] above it");
        }
        next.value = trim(line.substr(equals + 1));
        // In the rig's drop-in it would swallow the next line.
        if (is_continued(next.value)) {
            next.fail("a blank follows the backslash, so the line is not continued; remove it");
        }
        constexpr std::size_t most_settings = 10'000;
        if (assignments.size() == most_settings) {
            next.fail("over 10000 settings; is it the file that you meant?");
        }
        assignments.push_back(std::move(next));
    }

    Strings sections{"Service", "Scope", "Slice", "Unit", "Install"};
    std::vector<Assignment> assignments;

private:
    std::string section_;
};

} // namespace

void Assignment::fail(const std::string& message) const {
    throw InputError(place + ": " + message);
}

std::optional<bool> Assignment::flag() const {
    const std::string word = lower_case(value);
    if (has(Strings{"1", "yes", "y", "true", "t", "on"}, word)) {
        return true;
    }
    return has(Strings{"0", "no", "n", "false", "f", "off"}, word) ? std::optional(false)
                                                                   : std::nullopt;
}

Strings Assignment::words() const {
    return split(value.substr(inverts() ? 1 : 0), " \t\"'");
}

std::vector<Assignment> parse_unit_syntax(const Source& source, const Strings& more_sections) {
    // The last line may ask to be continued.
    std::istringstream lines(plain_text(source) + "\n\n");
    UnitReader reader;
    append(reader.sections, more_sections);
    std::string joined;
    int start = 1;
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
        // systemd skips a comment even among continued lines.
        if (const std::string bare = trim(line); bare.starts_with('#') || bare.starts_with(';')) {
            continue;
        }
        start = joined.empty() ? number : start;
        joined += line;
        if (is_continued(line)) {
            joined.back() = ' ';
        } else if (const std::string whole = trim(std::exchange(joined, "")); !whole.empty()) {
            reader.take(whole, fmt::format("{}:{}", source.file.string(), start));
        }
    }
    return std::move(reader.assignments);
}

std::string section_of_unit(std::string_view name) {
    for (const auto& [suffix, section] :
         {std::pair{".service", "Service"}, {".scope", "Scope"}, {".slice", "Slice"}}) {
        if (name.ends_with(suffix)) {
            return section;
        }
    }
    return "";
}

} // namespace stackrig
