#include "host/error.hpp"
#include "policies/document.hpp"
#include <algorithm>

#include <fmt/format.h>
#include <set>
#include <yaml.h>

namespace stackrig {
namespace {

std::string text_of(const yaml_char_t* text) {
    return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

/// As YAML 1.1 has it, which is what Kubernetes reads. A fraction stays text.
Node::Value plain_scalar(const std::string& text) {
    static const Strings nulls{"", "~", "null", "Null", "NULL"};
    static const Strings yes = split("true True TRUE yes Yes YES on On ON");
    static const Strings no = split("false False FALSE no No NO off Off OFF");
    if (has(nulls, text)) {
        return {};
    }
    if (has(yes, text) || has(no, text)) {
        return has(yes, text);
    }
    for (const auto& [start, base] : {std::pair{"0x", 16}, {"0o", 8}, {"0", 8}, {"", 10}}) {
        const std::size_t skip = std::string_view(start).size();
        if (text.starts_with(start) && text.size() > skip) {
            const auto number = parse_number<std::int64_t>(text.substr(skip), base);
            // A mask may take all 64 bits, and keeps them.
            const auto mask = parse_number<std::uint64_t>(text.substr(skip), base);
            return number || mask ? Node::Value(number ? *number : static_cast<std::int64_t>(*mask))
                                  : text;
        }
    }
    return text;
}

/// Makes Nodes from libyaml's events. An alias is copied, and so counts against the limits.
class YamlReader : Uncopyable {
public:
    YamlReader(std::string_view text, const std::string& file) : text_(text), file_(file) {
        yaml_parser_initialize(&parser_);
        yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(text_.data()),
                                     text_.size());
    }
    ~YamlReader() {
        yaml_event_delete(&event_);
        yaml_parser_delete(&parser_);
    }

    std::vector<Node> documents() {
        std::vector<Node> all;
        while (next() != YAML_STREAM_END_EVENT) {
            if (event_.type == YAML_DOCUMENT_START_EVENT) {
                anchors_.clear();
                next();
                if (Node root = read("", place(), 0); !is_null(root)) {
                    all.push_back(std::move(root));
                }
            }
        }
        return all;
    }

private:
    static bool is_null(const Node& node) {
        return std::holds_alternative<std::monostate>(node.value());
    }

    [[nodiscard]] std::string place() const {
        return fmt::format("{}:{}", file_, event_.start_mark.line + 1);
    }

    [[noreturn]] void fail(const std::string& message) const {
        throw InputError(place() + ": " + message);
    }

    yaml_event_type_t next() {
        yaml_event_delete(&event_);
        if (yaml_parser_parse(&parser_, &event_) == 0) {
            const std::string_view before = text_.substr(0, parser_.problem_offset);
            const std::size_t line = parser_.error == YAML_READER_ERROR
                                         ? std::ranges::count(before, '\n')
                                         : parser_.problem_mark.line;
            throw InputError(fmt::format("{}:{}: it is not YAML ({}); {}", file_, line + 1,
                                         parser_.problem == nullptr ? "no memory" : parser_.problem,
                                         contains(text_, "{{")
                                             ? "if it is a template, give what that renders to"
                                             : "save it as UTF-8, and indent it with blanks"));
        }
        return event_.type;
    }

    void count(std::size_t letters, int depth) {
        constexpr int deepest = 128;
        constexpr std::size_t most_values = 100'000;
        constexpr std::size_t most_letters = 16U << 20U;
        if (depth > deepest) {
            fail("it nests over 128 deep; flatten it");
        }
        letters_ += letters;
        if (++values_ > most_values || letters_ > most_letters) {
            fail("with its aliases it has over 100000 values or 16 MiB; give only the part to "
                 "check");
        }
    }

    /// The items of a list are known by its key.
    Node copy(const Node& node, const std::string& key, const std::string& where, int depth) {
        const auto* text = std::get_if<std::string>(&node.value());
        count(key.size() + (text == nullptr ? 0 : text->size()), depth);
        const auto* items = std::get_if<std::vector<Node>>(&node.value());
        if (items == nullptr && !node.is_table()) {
            return {where, key, node.value()};
        }
        std::vector<Node> inner =
            mapped(items == nullptr ? node.members() : *items, [&](const Node& each) {
                return copy(each, items == nullptr ? each.key() : key, each.place(), depth + 1);
            });
        if (items == nullptr) {
            return {where, key, Node::Table{std::move(inner)}};
        }
        return {where, key, std::move(inner)};
    }

    [[nodiscard]] std::string scalar() const {
        std::string text(reinterpret_cast<const char*>(event_.data.scalar.value),
                         event_.data.scalar.length);
        if (text.find('\0') != std::string::npos) {
            fail("a string holds a NUL; remove it");
        }
        return text;
    }

    Node read(const std::string& key, const std::string& where, int depth) {
        if (event_.type == YAML_ALIAS_EVENT) {
            const auto found = anchors_.find(text_of(event_.data.alias.anchor));
            if (found == anchors_.end()) {
                fail("this alias has no anchor that ends above it; add one, with &");
            }
            return copy(found->second, key, where, depth);
        }
        count(key.size(), depth);
        // Scalars, lists and maps all start with these two members.
        const std::string anchor = text_of(event_.data.scalar.anchor);
        const std::string tag = text_of(event_.data.scalar.tag);
        Node::Value value;
        if (event_.type == YAML_SCALAR_EVENT) {
            const bool plain = event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
            value = (tag.empty() ? plain : tag != YAML_STR_TAG) ? plain_scalar(scalar()) : scalar();
        } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
            auto& items = value.emplace<std::vector<Node>>();
            while (next() != YAML_SEQUENCE_END_EVENT) {
                items.push_back(read(key, place(), depth + 1));
            }
        } else {
            value = read_map(depth);
        }
        // This is how a Compose file takes a key away.
        Node node(where, key, tag == "!reset" ? Node::Value() : std::move(value));
        if (!anchor.empty()) {
            anchors_.insert_or_assign(anchor, copy(node, "", where, depth));
        }
        return node;
    }

    Node::Table read_map(int depth) {
        Node::Table table;
        std::vector<Node> merged;
        std::set<std::string> keys;
        while (next() != YAML_MAPPING_END_EVENT) {
            if (event_.type != YAML_SCALAR_EVENT) {
                fail("a key is no plain text; if this is a template, give what it renders to");
            }
            const std::string key = scalar();
            const std::string where = place();
            if (!keys.insert(key).second) {
                fail("'" + printable(key) + "' is given twice; join the two");
            }
            next();
            Node member = read(key, where, depth + 1);
            if (key == "<<") {
                for (const Node* each : member.tables()) {
                    append(merged, each->members());
                }
            } else if (!is_null(member)) {
                table.members.push_back(std::move(member));
            }
        }
        for (Node& member : merged) {
            if (keys.insert(member.key()).second) {
                table.members.push_back(std::move(member));
            }
        }
        return table;
    }

    std::string_view text_;
    const std::string& file_;
    yaml_parser_t parser_{};
    yaml_event_t event_{};
    std::map<std::string, Node> anchors_;
    std::size_t values_ = 0;
    std::size_t letters_ = 0;
};

} // namespace

std::vector<Node> parse_yaml(std::string_view text, const std::string& file) {
    const std::string whole(text);
    return YamlReader(whole, file).documents();
}

} // namespace stackrig
