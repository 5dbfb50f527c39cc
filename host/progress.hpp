#pragma once

#include <string_view>

namespace stackrig {

/// Says on stderr what the rig is doing. A terminal gets one line that is rewritten; a log gets a
/// line every few seconds.
void progress(std::string_view text);

/// Says something on stderr that stays.
void announce(std::string_view text);

void clear_progress();

} // namespace stackrig
