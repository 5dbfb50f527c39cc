#include "host/error.hpp"
#include "host/wait.hpp"
#include "policies/import.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <map>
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

/// Finds the domains of a module. The rest is semodule's to judge, when it loads it.
class DomainFinder {
public:
    DomainFinder(std::string_view text, const fs::path& file) : text_(text), file_(file) {}

    Strings find() {
        while (at_ < text_.size()) {
            throw_if_interrupted();
            step();
        }
        if (!open_.empty()) {
            fail(open_.front().start, "this ( is never closed; add its )");
        }
        // A module often gives its role to an attribute, and that to its types.
        for (const std::string& attribute : std::set(runnable_)) {
            runnable_.merge(members_[attribute]);
        }
        std::erase_if(types_, [&](const std::string& type) { return !runnable_.contains(type); });
        constexpr std::size_t most_domains = 100;
        if (types_.empty() || types_.size() > most_domains) {
            fail(0, "it gives a role to none of its types, or to over 100; name the context and "
                    "this file under [selinux] in a policy file");
        }
        return types_;
    }

private:
    static constexpr std::size_t longest_name = 2048;

    struct List {
        std::size_t start = 0;
        Strings words = {};
    };

    [[noreturn]] void fail(std::size_t at, std::string_view message) const {
        throw InputError(fmt::format("{}:{}: {}", file_.string(),
                                     1 + std::ranges::count(text_.substr(0, at), '\n'), message));
    }

    void step() {
        constexpr std::size_t deepest = 64;
        const std::size_t start = at_++;
        const char letter = text_[start];
        if (letter == ';' || letter == '"') {
            at_ = std::min(text_.find(letter == ';' ? '\n' : '"', at_), text_.size()) + 1;
        } else if (letter == '(' && open_.size() == deepest) {
            fail(start, "it nests over 64 deep; flatten it");
        } else if (letter == '(') {
            open_.push_back({start});
        } else if (std::isspace(static_cast<unsigned char>(letter)) != 0) {
            return;
        } else if (open_.empty()) {
            fail(start, "this is outside any statement; look for a missing (, or convert the "
                        "module to CIL");
        } else if (letter == ')') {
            close();
        } else {
            at_ = std::min(text_.find_first_of("(); \t\n\"", at_), text_.size());
            if (at_ - start > longest_name) {
                fail(start, "this name is over 2048 letters; shorten it");
            }
            open_.back().words.emplace_back(text_.substr(start, at_ - start));
        }
    }

    void close() {
        const List list = std::move(open_.back());
        open_.pop_back();
        const Strings& words = list.words;
        std::string block;
        for (const List& outer : open_) {
            block +=
                outer.words.size() > 1 && outer.words[0] == "block" ? outer.words[1] + "." : "";
        }
        if (block.size() > longest_name) {
            fail(list.start, "the block's name is over 2048 letters; shorten it");
        }
        constexpr std::size_t most_letters = 64U << 20U;
        letters_ += block.size() * std::max<std::size_t>(words.size(), 1);
        if (letters_ > most_letters) {
            fail(list.start, "with their blocks, its names are over 64 MiB; shorten the blocks'");
        }
        if (!open_.empty() && open_.back().words.size() == 2 &&
            open_.back().words[0] == "typeattributeset") {
            for (const std::string& word : words) {
                members_[open_.back().words[1]].insert(block + word);
            }
        } else if (words.size() == 2 && words[0] == "type") {
            types_.push_back(block + words[1]);
        } else if (words.size() == 3 && words[0] == "roletype" && words[1] != "object_r") {
            runnable_.insert(block + words[2]);
        } else if (words == Strings{"blockinherit", "container"}) {
            // udica's modules take their domain from this template.
            runnable_.insert(types_.emplace_back(block + "process"));
        }
    }

    std::string_view text_;
    const fs::path& file_;
    std::size_t at_ = 0;
    std::size_t letters_ = 0;
    std::vector<List> open_;
    Strings types_;
    std::set<std::string> runnable_{"domain"};
    std::map<std::string, std::set<std::string>> members_;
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

PolicyFile parse_cil_module(const Source& source) {
    const LsmSource whole{source.file.stem().string() + ".cil", plain_text(source), true};
    PolicyFile file;
    for (const std::string& type : DomainFinder(whole.text, source.file).find()) {
        const std::string context = "system_u:system_r:" + type + ":s0";
        if (const auto valid = check_context(context); !valid) {
            throw InputError(source.file.string() + ":1: " + valid.error());
        }
        file.policies.push_back({type, SELinuxRule{context, "", whole}, {}, {Origin::Form::lsm}});
    }
    return file;
}

} // namespace stackrig
