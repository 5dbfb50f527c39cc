#pragma once

#include "inspect/running_sandboxes.hpp"
#include "results/results.hpp"

namespace stackrig {

/// Those of a unit's settings that no snapshot shows, as systemd has them.
std::map<std::string, std::string> traceless_settings_of(const std::string& unit);

/// What running processes carry, as cells, each with a trial for the policies of its layer. Unless
/// it is asked for the filters, it only reads /proc. One that has ended meanwhile is left out.
Results audit(const std::vector<RunningSandbox>& sandboxes, const std::vector<Policy>& policies,
              bool with_filters, const std::string& unit = {});

} // namespace stackrig
