#include "host/error.hpp"
#include "host/wait.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <sstream>

namespace stackrig {
namespace {

/// The words of a line before its comment, without their quotes.
Strings apparmor_words(std::string_view line) {
    Strings words{""};
    bool quoted = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
        const char letter = line[i];
        if (letter == '\\') {
            ++i;
        } else if (letter == '"') {
            quoted = !quoted;
        } else if (!quoted && letter == '#' &&
                   (words.back().empty() || words.back().ends_with(','))) {
            break;
        } else if (!quoted && (letter == ' ' || letter == '\t')) {
            words.emplace_back();
        } else {
            words.back() += letter;
        }
    }
    std::erase(words, "");
    return words;
}

/// Finds the profiles of a file. The rules are apparmor_parser's to judge, when it loads them.
class ProfileFinder {
public:
    void take(const Strings& words, const std::string& place) {
        // Outside a profile, an include or a variable takes its line, and no comma ends it.
        if (depth_ == 0 && !words.empty() &&
            (words[0] == "include" || words[0].starts_with("@{"))) {
            return;
        }
        for (const std::string& word : words) {
            // The braces of a path's alternatives and of a variable close within their word.
            const auto opened = std::ranges::count(word, '{') - std::ranges::count(word, '}');
            if (depth_ == 0) {
                heading_.push_back(word.substr(0, opened > 0 ? word.rfind('{') : word.size()));
                if (opened > 0) {
                    open(place);
                }
                if (opened > 0 || (word.ends_with(',') && !contains(join(heading_, " "), "("))) {
                    heading_.clear();
                }
            }
            constexpr std::size_t longest_heading = 100;
            depth_ += opened;
            if (depth_ < 0 || heading_.size() > longest_heading) {
                throw InputError(place + ": this is outside any profile; look for a missing {");
            }
        }
    }

    void finish(const fs::path& file) const {
        if (depth_ > 0) {
            throw InputError(opened_at_ + ": this profile is never closed; add its }");
        }
        if (names.empty()) {
            throw InputError(file.string() + ":1: it defines no profile; add `profile NAME { }`");
        }
    }

    Strings names;
    bool attaches = false;

private:
    void open(const std::string& place) {
        std::erase(heading_, "");
        const std::size_t at = !heading_.empty() && heading_[0] == "profile" ? 1 : 0;
        const std::string name = at < heading_.size() ? heading_[at] : "";
        if (name.empty() || (at == 0 && !name.starts_with('/'))) {
            throw InputError(place + ": this block has no name; write `profile NAME {`");
        }
        if (const auto valid = check_label(name); !valid) {
            throw InputError(place + ": " + valid.error());
        }
        constexpr std::size_t most_profiles = 100;
        if (names.size() == most_profiles) {
            throw InputError(place + ": over 100 profiles; give the one to try a file of its own");
        }
        add_once(names, name);
        opened_at_ = place;
        attaches = attaches || std::ranges::any_of(heading_, [](const std::string& word) {
                       return word.starts_with('/') || word.starts_with("@{");
                   });
    }

    std::ptrdiff_t depth_ = 0;
    Strings heading_;
    std::string opened_at_;
};

} // namespace

PolicyFile parse_apparmor_file(const Source& source) {
    const std::string text = plain_text(source);
    ProfileFinder finder;
    std::istringstream lines(text);
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
        throw_if_interrupted();
        if (const Strings words = apparmor_words(line); !words.empty()) {
            finder.take(words, fmt::format("{}:{}", source.file.string(), number));
        }
    }
    finder.finish(source.file);
    const LsmSource whole{source.file.filename(), text, true, finder.attaches};
    PolicyFile file;
    for (const std::string& name : finder.names) {
        file.policies.push_back({name, AppArmorRule{name, "", whole}, {}, {Origin::Form::lsm}});
    }
    return file;
}

} // namespace stackrig
