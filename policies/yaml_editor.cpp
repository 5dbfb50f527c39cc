#include "policies/yaml_editor.hpp"

#include <sstream>

namespace stackrig {
namespace {

std::size_t indent_of(const std::string& line) {
    return line.find_first_not_of(' ');
}

bool says_nothing(const std::string& line) {
    return trim(line).empty() || trim(line).starts_with('#');
}

/// Empty if it has none. A sign inside quotes starts none.
std::string comment_in(const std::string& line) {
    char quote = 0;
    for (std::size_t i = 0; i < line.size(); ++i) {
        if (quote == 0 && line[i] == '#' && (i == 0 || line[i - 1] == ' ')) {
            return line.substr(i);
        }
        if (line[i] == '"' || line[i] == '\'') {
            quote = quote == 0 ? line[i] : quote == line[i] ? '\0' : quote;
        }
    }
    return {};
}

Strings indented(const Strings& lines, std::size_t indent) {
    return mapped(lines, [&](const std::string& line) { return std::string(indent, ' ') + line; });
}

/// The members of a map, or the items of a list, a line for each.
Strings block_of(const Node& node) {
    Strings lines;
    for (const Node& each : node.is_table() ? node.members() : node.list()) {
        const auto* items = std::get_if<std::vector<Node>>(&each.value());
        const bool has_maps = items != nullptr && std::ranges::any_of(*items, &Node::is_table);
        const Strings inner = each.is_table() || has_maps ? indented(block_of(each), 2) : Strings{};
        const bool is_plain = each.key().find_first_of(":#{}[],&*!|>'\"%@` ") == std::string::npos;
        const std::string start =
            !node.is_table() ? "-" : (is_plain ? each.key() : toml_quote(each.key())) + ":";
        if (inner.empty()) {
            lines.push_back(start + " " + json_of(each));
        } else if (node.is_table()) {
            append(lines, with({start}, inner));
        } else {
            append(lines, inner);
            lines[lines.size() - inner.size()][0] = '-';
        }
    }
    return lines;
}

} // namespace

std::optional<Node> YamlEditor::get(const Finder& map, const std::string& key) const {
    const std::vector<Node> documents = parse_yaml(text_, file_);
    const Node* table = map(documents);
    const Node* value = table == nullptr ? nullptr : table->find(key);
    return value == nullptr ? std::nullopt : std::optional(*value);
}

std::optional<YamlEditor::Span> YamlEditor::body_of(const Finder& map) {
    lines_.clear();
    std::istringstream stream(text_);
    for (std::string line; std::getline(stream, line);) {
        lines_.push_back(line);
    }
    const std::vector<Node> documents = parse_yaml(text_, file_);
    const Node& table = *map(documents);
    Span body{*parse_number<std::size_t>(table.place().substr(table.place().rfind(':') + 1)) - 1};
    const std::string& line = lines_.at(body.first);
    Strings words = split(line.substr(0, line.size() - comment_in(line).size()));
    const bool is_item = std::erase(words, "-") > 0;
    // A map at a key starts below that, and any other on its own first line.
    const bool has_header = !words.empty() && words[0].starts_with(table.key() + ":");
    if (has_header && words.size() > 1 && (words.size() > 2 || !words[1].starts_with('&'))) {
        return std::nullopt;
    }
    for (body.first += has_header ? 1 : 0;
         body.first < lines_.size() && says_nothing(lines_[body.first]);) {
        ++body.first;
    }
    const std::string& first = lines_.at(body.first);
    body.indent = first.find_first_not_of(" -");
    const bool starts_map = has_header || table.key().empty() || is_item;
    if (!starts_map || body.indent == std::string::npos ||
        contains("{[*&", first.substr(body.indent, 1))) {
        return std::nullopt;
    }
    body.end = body.first + 1;
    for (std::size_t i = body.end; i < lines_.size() && !lines_[i].starts_with("---") &&
                                   (says_nothing(lines_[i]) || indent_of(lines_[i]) >= body.indent);
         ++i) {
        body.end = says_nothing(lines_[i]) ? body.end : i + 1;
    }
    return body;
}

YamlEditor::Span YamlEditor::span_of(const Finder& map, const std::string& key) {
    std::optional<Span> body = body_of(map);
    if (!body) {
        text_ = join(mapped(parse_yaml(text_, file_),
                            [](const Node& each) { return join(block_of(each), "\n"); }),
                     "\n---\n") +
                "\n";
        body = body_of(map);
    }
    if (!body) {
        throw InputError(file_ + ":1: the rig cannot add '" + key +
                         "' to an empty map; give it a key");
    }
    Span span{body->end, body->end, body->indent};
    for (std::size_t i = body->first; i < body->end; ++i) {
        const std::string& line = lines_[i];
        const bool is_key =
            !says_nothing(line) &&
            (i == body->first || (indent_of(line) == body->indent && line[body->indent] != '-'));
        if (is_key && span.first < i) {
            break;
        }
        if (is_key &&
            starts_with_any(line.substr(body->indent), {key + ":", toml_quote(key) + ":"})) {
            span.first = i;
        }
        span.end = span.first <= i && !says_nothing(line) ? i + 1 : span.end;
    }
    return span;
}

void YamlEditor::replace(const Span& span, const Strings& lines) {
    Strings fresh;
    for (std::size_t i = span.first; i < span.end; ++i) {
        // The user's own comments stay, above what takes the place of their lines.
        if (const std::string comment = comment_in(lines_[i]);
            !comment.empty() && !comment.starts_with("# Needed ")) {
            fresh.push_back(comment);
        }
    }
    fresh = indented(with(fresh, lines), span.indent);
    const auto first = lines_.begin() + static_cast<std::ptrdiff_t>(span.first);
    // The first key of a list's item bears its dash.
    if (span.first < span.end && indent_of(*first) < span.indent) {
        fresh.resize(std::max<std::size_t>(fresh.size(), 1), std::string(span.indent, ' '));
        fresh[0].replace(0, span.indent, first->substr(0, span.indent));
    }
    lines_.insert(lines_.erase(first, first + static_cast<std::ptrdiff_t>(span.end - span.first)),
                  fresh.begin(), fresh.end());
    text_ = join(lines_, "\n") + "\n";
}

void YamlEditor::set(const Finder& map, const std::string& key, const std::string& value,
                     const Strings& below) {
    const auto old = get(map, key);
    if (!old || !below.empty() || json_of(*old) != json_of(parse_yaml(value, file_).at(0))) {
        replace(span_of(map, key),
                with({key + ":" + (value.empty() ? "" : " " + value)}, indented(below, 2)));
    }
}

void YamlEditor::remove(const Finder& map, const std::string& key) {
    if (get(map, key)) {
        replace(span_of(map, key), {});
    }
}

void YamlEditor::extend(const Finder& map, const std::string& key, const Strings& items) {
    if (items.empty()) {
        return;
    }
    const Span span = span_of(map, key);
    for (std::size_t i = span.first + 1; i < span.end; ++i) {
        if (trim(lines_[i]).starts_with("- ")) {
            return replace({span.end, span.end, indent_of(lines_[i])}, items);
        }
    }
    Strings all;
    if (const auto old = get(map, key)) {
        all = mapped(old->tables(), [](const Node* each) { return "- " + json_of(*each); });
    }
    set(map, key, "", with(all, items));
}

YamlEditor::Finder YamlEditor::map_at(const Finder& map, const std::string& key) {
    Finder inner = [=](const std::vector<Node>& documents) { return map(documents)->find(key); };
    const auto old = get(map, key);
    const Span span = span_of(map, key);
    // What an alias or a merge key gives is other maps' too.
    if (span.end - span.first < 2) {
        const Strings members = old ? block_of(*old) : Strings{};
        set(map, key, "", members.empty() ? Strings{"stackrig: new"} : members);
    }
    return inner;
}

} // namespace stackrig
