#pragma once

#include "policies/document.hpp"

namespace stackrig {

/// Changes keys of a YAML file, and keeps the rest as it is written. No library that Debian has can
/// keep comments. A file whose maps are in braces is first written anew, with none.
class YamlEditor {
public:
    /// Finds a map among the file's documents, or throws InputError.
    using Finder = std::function<const Node*(const std::vector<Node>&)>;

    YamlEditor(std::string text, std::string file)
        : text_(std::move(text)), file_(std::move(file)) {}

    /// `value` follows the key's colon, and `below` are the lines under it, without their indent.
    void set(const Finder& map, const std::string& key, const std::string& value,
             const Strings& below = {});
    void remove(const Finder& map, const std::string& key);
    /// `items` are lines, each of which is a comment or starts with a dash.
    void extend(const Finder& map, const std::string& key, const Strings& items);
    /// The map at a key, which is added if it is missing or an alias.
    Finder map_at(const Finder& map, const std::string& key);
    /// A key's value, if it has one.
    [[nodiscard]] std::optional<Node> get(const Finder& map, const std::string& key) const;

    [[nodiscard]] const std::string& text() const { return text_; }

private:
    /// Lines of the file, counted from 0.
    struct Span {
        std::size_t first = 0;
        std::size_t end = 0;
        std::size_t indent = 0;
    };

    /// Empty, at the map's end, if it has no such key.
    Span span_of(const Finder& map, const std::string& key);
    std::optional<Span> body_of(const Finder& map);
    void replace(const Span& span, const Strings& lines);

    std::string text_;
    std::string file_;
    Strings lines_;
};

} // namespace stackrig
