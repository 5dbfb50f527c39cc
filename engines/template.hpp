#pragma once

#include "host/text.hpp"

#include <map>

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

} // namespace stackrig
