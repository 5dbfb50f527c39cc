#pragma once

#include "evidence/probe_answers.hpp"
#include "layers/thread.hpp"

namespace stackrig {

/// What the probes of a drop-in's settings answer in stand-ins for a running process of the unit,
/// whose filters have been read. They only look and ask.
Observations probe_unit_settings(const std::string& unit, const ProcessPosture& process,
                                 const Policy& settings);

} // namespace stackrig
