#include "host/error.hpp"
#include "host/text.hpp"
#include "policies/document.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

namespace stackrig {
namespace {

using Json = nlohmann::json;

/// Makes Nodes from the parser's events. The parser tells no positions, but its stream does.
class NodeMaker final : public Json::json_sax_t {
public:
    NodeMaker(std::string_view text, const std::string& file)
        : text_(text), file_(file), stream_(std::string(text)) {}

    Node parse() {
        Json::sax_parse(stream_, this, Json::input_format_t::json, true, true);
        return std::move(frames_.front().items.at(0));
    }

    Strings warnings;

    bool null() override { return frames_.size() > 1 || add({}); }
    bool boolean(bool value) override { return add(value); }
    bool number_integer(std::int64_t value) override { return add(value); }
    /// A mask may take all 64 bits, and keeps them.
    bool number_unsigned(std::uint64_t value) override {
        return add(static_cast<std::int64_t>(value));
    }
    bool number_float(double /*value*/, const std::string& /*text*/) override { return add({}); }
    bool binary(Json::binary_t& /*value*/) override { return add({}); }
    bool string(std::string& value) override { return add(without_nul(value)); }

    bool key(std::string& name) override {
        Frame& frame = frames_.back();
        frame.key = without_nul(name);
        if (const auto earlier = frame.places.find(name); earlier != frame.places.end()) {
            frame.superseded.insert(earlier->second);
            warnings.push_back(frame.items.at(earlier->second).place() + ": \"" + printable(name) +
                               "\" is given again below, and only the last counts; join them");
            frame.places.erase(earlier);
        }
        return true;
    }

    bool start_object(std::size_t /*size*/) override { return open(); }
    bool start_array(std::size_t /*size*/) override { return open(); }
    bool end_object() override { return close(true); }
    bool end_array() override { return close(false); }

    bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                     const Json::exception& /*error*/) override {
        throw InputError(place() + ": it is not JSON; look for a stray comma, bracket or quote");
    }

private:
    struct Frame {
        std::string place;
        std::string key;
        std::vector<Node> items = {};
        std::map<std::string, std::size_t> places = {};
        std::set<std::size_t> superseded = {};
    };

    std::string place() {
        const auto at = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
        // After a number, the parser has read one letter more.
        const auto end = static_cast<std::size_t>(std::max<std::streamoff>(at, 1) - 1);
        line_ += std::ranges::count(text_.substr(counted_, end - counted_), '\n');
        counted_ = end;
        return fmt::format("{}:{}", file_, line_);
    }

    std::string without_nul(const std::string& text) {
        if (text.find('\0') != std::string::npos) {
            throw InputError(place() + ": a string holds a NUL; remove it");
        }
        return text;
    }

    bool add(Node::Value value, const std::string& start = {}) {
        Frame& frame = frames_.back();
        frame.places[frame.key] = frame.items.size();
        frame.items.emplace_back(start.empty() ? place() : start, frame.key, std::move(value));
        constexpr std::size_t most_values = 100'000;
        if (++values_ > most_values) {
            throw InputError(place() + ": over 100000 values; is it the file that you meant?");
        }
        return true;
    }

    bool open() {
        constexpr std::size_t deepest = 128;
        if (frames_.size() > deepest) {
            throw InputError(place() + ": it nests over 128 deep; flatten it");
        }
        frames_.push_back({place(), frames_.back().key});
        return true;
    }

    bool close(bool is_object) {
        Frame frame = std::move(frames_.back());
        frames_.pop_back();
        std::vector<Node> kept;
        for (std::size_t i = 0; i < frame.items.size(); ++i) {
            if (!frame.superseded.contains(i)) {
                kept.push_back(std::move(frame.items[i]));
            }
        }
        return is_object ? add(Node::Table{std::move(kept)}, frame.place)
                         : add(std::move(kept), frame.place);
    }

    std::string_view text_;
    const std::string& file_;
    std::istringstream stream_;
    std::size_t counted_ = 0;
    std::ptrdiff_t line_ = 1;
    std::size_t values_ = 0;
    std::vector<Frame> frames_{Frame{}};
};

struct JsonWriter {
    bool is_profile;
    std::string text = {};
    int line = 1;

    void write(const Node& node, bool with_key = false) {
        const std::string& place = node.place();
        const int own = parse_number<int>(place.substr(place.rfind(':') + 1)).value_or(0);
        for (; is_profile && line < own; ++line) {
            text += '\n';
        }
        // A TOML string's escapes are JSON's too.
        text += with_key ? toml_quote(node.key()) + ":" : "";
        std::visit(Overloaded{[&](std::monostate) { text += "null"; },
                              [&](bool flag) { text += flag ? "true" : "false"; },
                              [&](std::int64_t number) {
                                  text += is_profile
                                              ? std::to_string(static_cast<std::uint64_t>(number))
                                              : std::to_string(number);
                              },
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

JsonDocument parse_json(std::string_view text, const std::string& file) {
    NodeMaker maker(text, file);
    JsonDocument document{.root = maker.parse(), .text = {}, .members = {}};
    document.warnings = maker.warnings;
    if (!document.root.is_table()) {
        document.root.fail("it holds no object; put its keys between { and }");
    }
    const Json json = Json::parse(text, nullptr, true, true);
    document.text = json.dump(1) + "\n";
    document.has_comments = !Json::accept(text);
    for (const auto& [key, value] : json.items()) {
        document.members[key] = value.dump();
    }
    return document;
}

std::string json_of(const Node& node) {
    JsonWriter writer{.is_profile = false};
    writer.write(node);
    return writer.text;
}

std::string json_of_profile(const Node& node) {
    JsonWriter writer{.is_profile = true};
    writer.write(node);
    return writer.text;
}

} // namespace stackrig
