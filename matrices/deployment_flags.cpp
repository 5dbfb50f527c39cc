#include "matrices/deployment_flags.hpp"

#include "engines/engine.hpp"
#include "host/error.hpp"

#include <algorithm>

namespace stackrig {
namespace {

void require_concurrency(const Engine& engine) {
    const bool has_sandboxes =
        engine.shape == Engine::Shape::one_shot || engine.shape == Engine::Shape::life_cycle;
    if (!has_sandboxes || !engine.exec_takes_input) {
        throw InputError("--concurrent: the rig cannot hold a workload of " + engine.name +
                         " back until the others are up; leave the flag out, and start several "
                         "from --workload");
    }
    if (!engine.concurrent) {
        throw InputError("--concurrent: the sandboxes of " + engine.name +
                         " may share a port or a device; if they do not, add `concurrent = true` "
                         "to its engine file");
    }
}

} // namespace

void apply_deployment_flags(std::vector<Engine>& engines, const Request& request,
                            const PolicyFile& policies) {
    for (Engine& engine : engines) {
        engine.user = request.user.empty() ? engine.user : request.user;
        if (!engine.user.empty() && engine.shape == Engine::Shape::service && engines.size() > 1) {
            throw InputError(engine.name + " is a user's own service, and one run talks to one "
                                           "service manager; measure it by itself");
        }
        if (request.concurrent > 1) {
            require_concurrency(engine);
        }
        add_engine_arguments(engine, request.engine_arguments);
        for (const auto& runtime : policies.runtimes) {
            if (std::ranges::any_of(engine.routes, [&](const Route& route) {
                    return is_home(route, {runtime.first});
                })) {
                add_engine_arguments(engine, {runtime.second});
            }
        }
    }
}

} // namespace stackrig
