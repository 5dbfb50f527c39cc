#include "policies/document.hpp"

#include "host/embedded.hpp"
#include "host/error.hpp"

#include <algorithm>
#include <fmt/format.h>

namespace stackrig {

void Node::fail(const std::string& message) const {
    throw InputError(place_ + ": " + message);
}

template <typename Wanted>
const Wanted& Node::as(std::string_view kind) const {
    const auto* value = std::get_if<Wanted>(&value_);
    if (value == nullptr) {
        fail(fmt::format("'{}' has the wrong type; write {}", key_, kind));
    }
    return *value;
}

bool Node::is_blank() const {
    const auto* text = std::get_if<std::string>(&value_);
    return text != nullptr && text->empty();
}

bool Node::flag() const {
    return as<bool>("true or false");
}

std::int64_t Node::integer(std::int64_t least, std::int64_t most) const {
    const std::int64_t number = as<std::int64_t>("a whole number, without quotes");
    if (number < least || number > most) {
        fail(fmt::format("'{}' is {}; write a number from {} to {}", key_, number, least, most));
    }
    return number;
}

const std::string& Node::text() const {
    const auto& value = as<std::string>("a string, in quotes");
    if (value.empty()) {
        fail(fmt::format("'{}' is empty; give it a value", key_));
    }
    return value;
}

std::size_t Node::choice(std::string_view kind, const Strings& choices) const {
    const auto found = std::ranges::find(choices, text());
    if (found == choices.end()) {
        fail(unknown_name(kind, text(), choices));
    }
    return static_cast<std::size_t>(found - choices.begin());
}

const std::vector<Node>& Node::list() const {
    return as<std::vector<Node>>(R"(a list, as in ["a", "b"])");
}

Strings Node::strings() const {
    return mapped(list(), [&](const Node& item) {
        return item.as<std::string>("a list of strings, each in quotes");
    });
}

std::vector<const Node*> Node::tables() const {
    if (!std::holds_alternative<std::vector<Node>>(value_)) {
        return {this};
    }
    return mapped(list(), [&](const Node& item) { return &item; });
}

const std::vector<Node>& Node::members() const {
    return as<Table>("a table of keys, as in [" + key_ + "] or { }").members;
}

void Node::allow_keys(const Strings& keys, std::string_view kind) const {
    for (const Node& member : members()) {
        if (!has(keys, member.key_)) {
            member.fail(unknown_name(kind, member.key_, keys));
        }
    }
}

const Node* Node::find(std::string_view key) const {
    return first_with(members(), key, &Node::key_);
}

const Node& Node::at(std::string_view key) const {
    const Node* member = find(key);
    if (member == nullptr) {
        fail(fmt::format("{} lacks the key '{}'; add it",
                         key_.empty() ? "the file" : "[" + key_ + "]", key));
    }
    return *member;
}

std::string Node::text_or(std::string_view key, const std::string& fallback) const {
    const Node* member = find(key);
    return member == nullptr ? fallback : member->text();
}

const Node* Node::below(const Strings& keys) const {
    const Node* node = this;
    for (const std::string& key : keys) {
        node = node == nullptr ? nullptr : node->find(key);
    }
    return node;
}

bool Node::flag_at(std::string_view key) const {
    const Node* member = find(key);
    return member != nullptr && member->flag();
}

const std::vector<Node>& Node::members_at(std::string_view key) const {
    static const std::vector<Node> none;
    const Node* member = find(key);
    return member == nullptr ? none : member->members();
}

const std::vector<Node>& Node::items_at(std::string_view key) const {
    static const std::vector<Node> none;
    const Node* member = find(key);
    return member == nullptr ? none : member->list();
}

void Node::require_format(std::int64_t known) const {
    const Node* format = find("format");
    if (format != nullptr && format->integer(1, INT32_MAX) > known) {
        format->fail(fmt::format("this stackrig reads format {}; use a newer one", known));
    }
}

std::string toml_quote(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        if (byte < 0x20 || byte == 0x7f) {
            quoted += fmt::format("\\u{:04x}", byte);
        } else {
            quoted += std::string(letter == '"' || letter == '\\' ? "\\" : "") + letter;
        }
    }
    return quoted + "\"";
}

std::string toml_list(const Strings& items) {
    return "[" + join(mapped(items, toml_quote), ", ") + "]";
}

Strings shipped_names(const std::string& folder) {
    Strings names;
    for (const auto& [path, text] : embedded_files()) {
        if (path.starts_with(folder + "/shipped/") && path.ends_with(".toml")) {
            names.push_back(fs::path(path).stem());
        }
    }
    return names;
}

bool names_a_file(std::string_view name) {
    return name.find_first_of("/.") != std::string_view::npos;
}

Source find_source(const std::string& folder, const std::string& kind, const std::string& name) {
    if (names_a_file(name)) {
        return {.file = name, .text = read_input(name)};
    }
    const auto found = embedded_files().find(folder + "/shipped/" + name + ".toml");
    if (found == embedded_files().end()) {
        throw InputError(unknown_name(kind, name, shipped_names(folder)) +
                         " For a file of that name, write ./" + name);
    }
    return {.file = name + ".toml", .text = std::string(found->second)};
}

} // namespace stackrig
