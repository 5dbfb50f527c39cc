#pragma once

#include "matrices/plan.hpp"

namespace stackrig {

/// What to do if a policy could go on more than one route.
enum class SeveralRoutes { refuse, take_first };

/// What a check of the plan's one engine applies: the first policy of each layer from the rig's own
/// files, and all of the operator's, each on the route where it would be deployed. Throws
/// InputError if that route is not clear.
Stack deployed_stack(const Plan& plan, SeveralRoutes several = SeveralRoutes::refuse);

/// The routes and policies to try for one layer on one engine, and those that are left out.
CellPlan plan_cell(const Plan& plan, const Engine& engine, LayerId layer);

/// Throws InputError if a --route names no layer, or no route of these engines.
void check_route_choices(const Request& request, const std::vector<Engine>& engines);

/// Whether --route leaves the route open to the layer.
bool route_is_chosen(const Request& request, LayerId layer, const Route& route);
/// Those of the route's runners that the plan may use.
std::vector<Runner> chosen_runners(const Plan& plan, const Route& route);

/// What starts the engine when no layer is on its launch route.
Runner launcher_for(const Request& request, const Engine& engine);

} // namespace stackrig
