#include "engines/step.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace stackrig {
namespace {

using Json = nlohmann::json;

std::string for_json(const std::string& text) {
    const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    return quoted.substr(1, quoted.size() - 2);
}

std::string for_url(const std::string& text) {
    std::string escaped;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool plain = std::isalnum(byte) != 0 || contains("-._~", {&letter, 1});
        escaped += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
    }
    return escaped;
}

Values escaped(Values values, std::string (*escape)(const std::string&)) {
    for (auto& [name, words] : values) {
        words = {escape(join(words, " "))};
    }
    return values;
}

} // namespace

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
    Strings forms;
    for (const std::string& form : {for_url(value), for_json(value), value}) {
        add_once(forms, form);
    }
    return forms;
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
