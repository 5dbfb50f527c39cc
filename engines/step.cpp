#include "engines/step.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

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

using Json = nlohmann::json;

std::string for_json(const std::string& text) {
    const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    return quoted.substr(1, quoted.size() - 2);
}

std::string for_url(const std::string& text) {
    return percent_encoded(text, "-._~");
}

Values escaped(Values values, std::string (*escape)(const std::string&)) {
    for (auto& [name, words] : values) {
        words = {escape(join(words, " "))};
    }
    return values;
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

Strings words_of(const Step& step) {
    const auto* call = std::get_if<HttpStep>(&step);
    if (call == nullptr) {
        return std::get<Template>(step);
    }
    Strings words{call->request.url, call->request.socket, call->request.body};
    append(words, call->request.headers);
    return words;
}

HttpRequest fill(const HttpRequest& request, const Values& values) {
    return {.method = request.method,
            .url = expand_text(request.url, escaped(values, for_url)),
            .socket = expand_text(request.socket, values),
            .headers = expand(request.headers, values),
            .body = expand_text(request.body, escaped(values, for_json))};
}

std::string line_for(const Step& step, const Values& values) {
    const auto* call = std::get_if<HttpStep>(&step);
    if (call == nullptr) {
        return shell_line(expand(std::get<Template>(step), values));
    }
    const HttpRequest request = fill(call->request, values);
    return trim(fmt::format("{} {}{} {}", request.method, request.url,
                            request.socket.empty() ? "" : " on " + request.socket, request.body));
}

Strings spellings_of(const std::string& value) {
    return distinct(Strings{for_url(value), for_json(value), value}, std::identity());
}

bool is_json(std::string_view text) {
    return Json::accept(text);
}

bool is_json_pointer(const std::string& text) {
    try {
        return !Json::json_pointer(text).empty();
    } catch (const Json::exception&) {
        return false;
    }
}

std::optional<std::string> json_value_at(std::string_view text, const std::string& pointer) {
    try {
        const Json reply = Json::parse(text);
        const Json& value = reply.at(Json::json_pointer(pointer));
        if (value.is_structured() || value.is_null()) {
            return std::nullopt;
        }
        return value.is_string() ? value.get<std::string>() : value.dump();
    } catch (const Json::exception&) {
        return std::nullopt;
    }
}

} // namespace stackrig
