#pragma once

#include "host/files.hpp"
#include "host/text.hpp"

#include <cstdint>
#include <map>
#include <variant>

namespace stackrig {

/// A value of a TOML, JSON or YAML file that knows where it was written. Whatever is wrong with it,
/// asking for it throws an InputError with the file, the line and the fix.
class Node {
public:
    struct Table {
        std::vector<Node> members;
    };
    using Value =
        std::variant<std::monostate, bool, std::int64_t, std::string, std::vector<Node>, Table>;

    Node(std::string place, std::string key, Value value)
        : place_(std::move(place)), key_(std::move(key)), value_(std::move(value)) {}

    [[nodiscard]] const std::string& key() const { return key_; }
    /// FILE:LINE
    [[nodiscard]] const std::string& place() const { return place_; }
    [[nodiscard]] const Value& value() const { return value_; }
    [[noreturn]] void fail(const std::string& message) const;

    [[nodiscard]] bool is_table() const { return std::holds_alternative<Table>(value_); }
    [[nodiscard]] bool is_blank() const;
    [[nodiscard]] bool flag() const;
    [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
    /// Never empty.
    [[nodiscard]] const std::string& text() const;
    /// The text's place among `choices`.
    [[nodiscard]] std::size_t choice(std::string_view kind, const Strings& choices) const;
    [[nodiscard]] const std::vector<Node>& list() const;
    [[nodiscard]] Strings strings() const;
    /// One table, or each of an array of them.
    [[nodiscard]] std::vector<const Node*> tables() const;

    /// In the order in which they were written.
    [[nodiscard]] const std::vector<Node>& members() const;
    void allow_keys(const Strings& keys, std::string_view kind = "key") const;
    [[nodiscard]] const Node* find(std::string_view key) const;
    [[nodiscard]] const Node& at(std::string_view key) const;
    [[nodiscard]] std::string text_or(std::string_view key, const std::string& fallback = {}) const;
    /// Null unless each of the keys leads on from the one before it.
    [[nodiscard]] const Node* below(const Strings& keys) const;
    /// False if the table lacks the key.
    [[nodiscard]] bool flag_at(std::string_view key) const;
    /// The members of the table at `key`; none if there is no such key.
    [[nodiscard]] const std::vector<Node>& members_at(std::string_view key) const;
    /// The same for a list.
    [[nodiscard]] const std::vector<Node>& items_at(std::string_view key) const;
    /// Refuses a file from a later release.
    void require_format(std::int64_t known) const;

private:
    template <typename Wanted>
    const Wanted& as(std::string_view kind) const;

    std::string place_;
    std::string key_;
    Value value_;
};

Node parse_toml(std::string_view text, const std::string& file);

struct JsonDocument {
    /// A member that is null is left out. Of a repeated key the last counts, as in Docker.
    Node root;
    /// Without its comments.
    std::string text;
    /// Each top-level member's value, as JSON.
    std::map<std::string, std::string> members;
    bool has_comments = false;
    Strings warnings = {};
};

JsonDocument parse_json(std::string_view text, const std::string& file);

/// One for each document that is not empty. A member that is null is left out.
std::vector<Node> parse_yaml(std::string_view text, const std::string& file);

/// On one line.
std::string json_of(const Node& node);
/// With each value on the line that it has in its file, so that a reader of the JSON blames that.
/// No number has a sign, since a mask of a seccomp profile's may take all 64 bits.
std::string json_of_profile(const Node& node);

/// `text` with the keys of `overlay` set. Its other keys stay.
std::string overlay_toml(std::string_view text, const std::string& file, std::string_view overlay);

/// As a TOML string, with its quotes.
std::string toml_quote(std::string_view text);
std::string toml_list(const Strings& items);

/// A file that the user named, or one that is compiled in.
struct Source {
    /// For messages. Files that it names are relative to this.
    fs::path file;
    std::string text;
};

/// The names of the TOML files that are compiled in from `folder`/shipped.
Strings shipped_names(const std::string& folder);

/// Whether NAME|FILE means a file: it holds a slash or a dot, as no shipped name does.
bool names_a_file(std::string_view name);

/// Finds NAME|FILE. `kind` is the word for it in an error.
Source find_source(const std::string& folder, const std::string& kind, const std::string& name);

} // namespace stackrig
