#pragma once

#include "host/http.hpp"
#include "host/text.hpp"

#include <map>
#include <variant>

namespace stackrig {

/// A command from an engine file, whose words may hold placeholders such as {id}.
using Template = Strings;

/// What each placeholder stands for. Only a word that is all placeholder may become several.
using Values = std::map<std::string, Strings>;

/// The names of the placeholders in a word. A shell's ${name} and Go's {{name}} are none.
Strings placeholders_in(std::string_view word);

bool is_placeholder_name(const std::string& name);

/// What is put in stays text: it is not searched for placeholders in its turn.
Strings expand(const Template& words, const Values& values);
std::string expand_text(const std::string& text, const Values& values);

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
