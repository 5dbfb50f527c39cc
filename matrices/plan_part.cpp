#include "matrices/plan_part.hpp"

#include <algorithm>

namespace stackrig {

Plan part_of(Plan plan, const std::function<bool(LayerId)>& keeps_layer,
             const std::function<bool(const Engine&)>& keeps_engine) {
    std::erase_if(plan.layers, std::not_fn(keeps_layer));
    std::erase_if(plan.engines, [&](const EnginePlan& each) { return !keeps_engine(each.engine); });
    Strings arguments;
    Strings binaries;
    for (const EnginePlan& each : plan.engines) {
        append(arguments, each.engine.arguments);
        for (const Need& need : each.engine.needs) {
            binaries.push_back(need.what[0] + "=" + need.given.string());
        }
    }
    Request& request = plan.request;
    request.is_part = true;
    request.layers.clear();
    for (const LayerId layer : plan.layers) {
        request.layers.push_back(name_of(layer));
    }
    std::erase_if(request.engines, [&](auto& name) { return !has(arguments, "--engine=" + name); });
    std::erase_if(request.units, [&](auto& name) { return !has(arguments, "--unit=" + name); });
    std::erase_if(request.binaries, [&](auto& binary) { return !has(binaries, binary); });
    request.process = request.units.empty() ? "" : request.process;
    request.command = has(arguments, "--") ? request.command : Strings{};
    return plan;
}

} // namespace stackrig
