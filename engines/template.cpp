#include "engines/template.hpp"

namespace stackrig {
namespace {

struct Placeholder {
    std::size_t start;
    std::string name;

    [[nodiscard]] std::size_t end() const { return start + name.size() + 2; }
};

std::optional<Placeholder> next_placeholder(std::string_view word, std::size_t from) {
    for (auto open = word.find('{', from); open != std::string::npos;
         open = word.find('{', open + 1)) {
        const auto close =
            word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-", open + 1);
        const bool foreign = open > 0 && (word[open - 1] == '$' || word[open - 1] == '{');
        if (!foreign && close != std::string::npos && word[close] == '}' &&
            std::islower(static_cast<unsigned char>(word[open + 1])) != 0) {
            return Placeholder{open, std::string(word.substr(open + 1, close - open - 1))};
        }
    }
    return std::nullopt;
}

} // namespace

Strings placeholders_in(std::string_view word) {
    Strings names;
    for (auto at = next_placeholder(word, 0); at; at = next_placeholder(word, at->end())) {
        names.push_back(at->name);
    }
    return names;
}

bool is_placeholder_name(const std::string& name) {
    return placeholders_in("{" + name + "}") == Strings{name};
}

Strings expand(const Template& words, const Values& values) {
    Strings expanded;
    for (const std::string& word : words) {
        auto at = next_placeholder(word, 0);
        if (at && at->start == 0 && at->end() == word.size()) {
            append(expanded, values.at(at->name));
            continue;
        }
        std::string text;
        std::size_t done = 0;
        for (; at; at = next_placeholder(word, done)) {
            text += word.substr(done, at->start - done) + join(values.at(at->name), " ");
            done = at->end();
        }
        expanded.push_back(text + word.substr(done));
    }
    return expanded;
}

std::string expand_text(const std::string& text, const Values& values) {
    return join(expand({text}, values), " ");
}

} // namespace stackrig
