#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// Throws InputError if a --route names no layer, or no route of these engines.
void check_route_choices(const Request& request, const std::vector<Engine>& engines);

/// Whether --route leaves the route open to the layer.
bool route_is_chosen(const Request& request, LayerId layer, const Route& route);
/// Those of the route's runners that the plan may use.
std::vector<Runner> chosen_runners(const Plan& plan, const Route& route);

/// What starts the engine when no layer is on its launch route.
Runner launcher_for(const Request& request, const Engine& engine);

} // namespace stackrig
