#pragma once

#include "engines/template.hpp"
#include "host/http.hpp"

#include <variant>

namespace stackrig {

/// A call to an engine's API.
struct HttpStep {
    /// With placeholders.
    HttpRequest request;
    /// The placeholders that the reply fills, each with a JSON pointer into it.
    std::map<std::string, std::string> keep;
    /// A JSON pointer to the workload's output. If empty, that is the whole reply.
    std::string output;
};

/// One thing to do to a sandbox.
using Step = std::variant<Template, HttpStep>;

/// All of a step's text, for finding its placeholders.
Strings words_of(const Step& step);

/// Each value is escaped for the place where it goes.
HttpRequest fill(const HttpRequest& request, const Values& values);

/// What a step does, on one line. Headers are left out, since they carry tokens.
std::string line_for(const Step& step, const Values& values);

/// A value as it is, and as `fill` may write it.
Strings spellings_of(const std::string& value);

bool is_json(std::string_view text);
bool is_json_pointer(const std::string& text);

/// The string, number or flag that `pointer` leads to, as text.
std::optional<std::string> json_value_at(std::string_view text, const std::string& pointer);

} // namespace stackrig
