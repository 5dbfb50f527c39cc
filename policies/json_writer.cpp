#include "host/overloaded.hpp"
#include "policies/document.hpp"

namespace stackrig {
namespace {

struct JsonWriter {
    bool keeps_lines;
    std::string text = {};
    int line = 1;

    void write(const Node& node, bool with_key = false) {
        const std::string& place = node.place();
        const int own = parse_number<int>(place.substr(place.rfind(':') + 1)).value_or(0);
        for (; keeps_lines && line < own; ++line) {
            text += '\n';
        }
        // A TOML string's escapes are JSON's too.
        text += with_key ? toml_quote(node.key()) + ":" : "";
        std::visit(Overloaded{[&](std::monostate) { text += "null"; },
                              [&](bool flag) { text += flag ? "true" : "false"; },
                              [&](std::int64_t number) { text += std::to_string(number); },
                              [&](const std::string& words) { text += toml_quote(words); },
                              [&](const std::vector<Node>& items) { write_all(items, false); },
                              [&](const Node::Table& table) { write_all(table.members, true); }},
                   node.value());
    }

    void write_all(const std::vector<Node>& nodes, bool with_keys) {
        text += with_keys ? '{' : '[';
        for (const Node& node : nodes) {
            text += &node == nodes.data() ? "" : ",";
            write(node, with_keys);
        }
        text += with_keys ? '}' : ']';
    }
};

} // namespace

std::string json_of(const Node& node) {
    JsonWriter writer{.keeps_lines = false};
    writer.write(node);
    return writer.text;
}

std::string json_on_its_lines(const Node& node) {
    JsonWriter writer{.keeps_lines = true};
    writer.write(node);
    return writer.text;
}

} // namespace stackrig
