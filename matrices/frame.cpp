#include "matrices/checkpoint.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

constexpr char record_separator = '\x1e';

/// In the order of Frame::Kind.
constexpr std::array<std::string_view, 4> frame_kinds{"launch", "results", "dry-run",
                                                      "undo-failure"};

} // namespace

std::string framed(const Frame& frame) {
    const nlohmann::json json{{"kind", frame_kinds.at(static_cast<std::size_t>(frame.kind))},
                              {"text", frame.text},

                              {"key", frame.key}};
    return std::string{'\n', record_separator} +
           json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

std::optional<Frame> parse_frame(std::string_view line) {
    if (!line.starts_with(record_separator)) {
        return std::nullopt;
    }
    try {
        const auto json = nlohmann::json::parse(line.substr(1));
        const auto* const kind = std::ranges::find(frame_kinds, json.at("kind").get<std::string>());
        if (kind == frame_kinds.end()) {
            return std::nullopt;
        }
        return Frame{.kind = static_cast<Frame::Kind>(kind - frame_kinds.begin()),
                     .text = json.at("text"),

                     .key = json.at("key")};
    } catch (const nlohmann::json::exception&) {
        return std::nullopt;
    }
}

std::optional<std::string> framed_text(std::string_view output, Frame::Kind kind) {
    std::optional<std::string> text;
    for (const std::string& line : split(output, "\n")) {
        if (auto frame = parse_frame(line); frame && frame->kind == kind) {
            text = std::move(frame->text);
        }
    }
    return text;
}

} // namespace stackrig
