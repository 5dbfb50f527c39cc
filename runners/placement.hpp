#pragma once

#include "engines/engine.hpp"
#include "host/expected.hpp"

namespace stackrig {

enum class Runner { option, direct, systemd, daemon };

/// In the order of Runner.
inline const Strings runner_names{"option", "direct", "systemd", "daemon"};

inline const std::string& name_of(Runner runner) {
    return runner_names.at(static_cast<std::size_t>(runner));
}

/// One policy on one route.
struct Placement {
    Policy policy;
    Route route;
    Runner runner = Runner::direct;
};

/// What a trial applies. The baseline's is empty.
using Stack = std::vector<Placement>;

std::vector<Rule> rules_on(const Stack& stack, Route::Kind kind);

/// The bounding set of a launch from this process, once the rules are on it.
CapabilitySet capabilities_under(const std::vector<Rule>& rules);

Strings layers_in(const Stack& stack);
bool has_layer(const Stack& stack, LayerId layer);

/// The runner of a launch route that the user has not chosen one for.
Runner default_launcher();

/// The runners that can take a route.
std::vector<Runner> runners_for(const Route& route);

/// A route that cannot carry a layer is no route for it.
bool carries(const Route& route, LayerId layer);

/// Why a route that carries the layer cannot say this policy.
Expected<> can_express(const Placement& placement);

/// Whether the route is where the policy's file would be deployed.
bool is_home(const Route& route, const Origin& origin);

/// Why the runner cannot apply it on this host, with the fix.
Expected<> runner_supports(const Placement& placement);

} // namespace stackrig
