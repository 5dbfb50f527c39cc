#pragma once

#include "host/undo.hpp"

namespace stackrig {

std::string format_step(const undo::Step& step);

/// Throws Error, naming `file`, if the text is no step that this release knows.
undo::Step parse_step(std::string_view text, const std::string& file);

} // namespace stackrig
