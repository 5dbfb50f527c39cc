#include "matrices/plan_part.hpp"

#include "engines/binaries.hpp"

#include <algorithm>

namespace stackrig {

Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine) {
    std::erase_if(plan.layers, std::not_fn(keeps_layer));
    std::erase_if(plan.engines, [&](const EnginePlan& each) { return !keeps_engine(each.engine); });
    Request& request = plan.request;
    request.is_part = true;
    request.layers.clear();
    for (const LayerId layer : plan.layers) {
        request.layers.push_back(name_of(layer));
    }
    const Strings command = std::exchange(request.command, {});
    request.engines.clear();
    request.units.clear();
    Strings binaries;
    for (const EnginePlan& each : plan.engines) {
        switch (each.choice.kind) {
        case EngineChoice::Kind::file:
            request.engines.push_back(each.choice.name);
            break;
        case EngineChoice::Kind::unit:
            request.units.push_back(each.choice.name);
            break;
        case EngineChoice::Kind::command:
            request.command = command;
            break;
        }
        for (const Need& need : each.engine.needs) {
            binaries.push_back(Binary{need.what[0], need.given}.text());
        }
    }
    std::erase_if(request.binaries, [&](auto& binary) { return !has(binaries, binary); });
    request.process = request.units.empty() ? "" : request.process;
    return plan;
}

} // namespace stackrig
